"""--network=pretrained on a part of CIFAR-10, beside its baseline and logistic regression.

    python -m benchmarks.pretrained_cifar

The part is the same for every seed, so its features are computed once.
"""

import dataclasses
import tempfile

import numpy as np

from benchmarks.field import MODELS, QUICK, rival_on
from mean_teacher_tf import listening, resolve, train
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only

POOL, TEST = 2000, 1000
LABEL_COUNTS, SEEDS = (40, 250), (0, 1, 2)


def errors(config: Config, data: Splits) -> list[float]:
    found = [rival_on(config, data).error]
    for each in (labels_only(config), config):
        with tempfile.TemporaryDirectory() as folder, listening(lambda event: None):
            run = train(each.replace(run_dir=folder), data, save=False)
            found.append(run.result()["test_error"])
    return found


def main() -> None:
    config = resolve(dataset="cifar10", network="pretrained", precision="float32", backbone=QUICK)
    whole = load_data(config)  # TFDS keeps its images in a random order
    pool, test = whole.train.take(range(POOL)), whole.test.take(range(TEST))
    print("| Labels |", *(f"{model} |" for model in MODELS))
    for count in LABEL_COUNTS:
        results = []
        for seed in SEEDS:
            few = split.keep_labels(pool, count, seed)
            data = dataclasses.replace(whole, train=few, test=test)
            results.append(errors(config.replace(seed=seed), data))
        columns = 100 * np.transpose(results)
        cells = (f"{each.mean():.1f} ± {each.std(ddof=1):.1f} |" for each in columns)
        print(f"| {count} |", *cells, flush=True)


if __name__ == "__main__":
    main()
