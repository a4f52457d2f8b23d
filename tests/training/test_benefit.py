"""The claim behind the whole product, in pairs that share labels, weights and test images."""

import numpy as np

from mean_teacher_tf import resolve, train
from mean_teacher_tf.data import published
from mean_teacher_tf.recipes.resolution import labels_only
from mean_teacher_tf.workflows.verdict import Comparison


def test_unlabelled_digits_help():
    labels = published.digits(8).test.labels
    wrong, twin_wrong = [], []
    for seed in (0, 1):
        config = resolve(seed=seed, labels=30, image_size=8, width=8, precision="float32")
        for each, mistakes in ((config, wrong), (labels_only(config), twin_wrong)):
            mistakes.append(train(each, save=False).probabilities("test").argmax(1) != labels)
    print(np.mean(wrong, 1), np.mean(twin_wrong, 1))
    assert [Comparison.of(*pair).word for pair in zip(wrong, twin_wrong, strict=True)] == [
        "helped"
    ] * 2
