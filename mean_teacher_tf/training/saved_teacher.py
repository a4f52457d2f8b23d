"""Putting together the model that is saved and served, from a trained teacher."""

import keras
import numpy as np

from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import UNLABELED, Splits
from mean_teacher_tf.inference import output
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training.build import TrainingState


def assemble(
    config: Config, data: Splits, setup: TrainingState, task: Task
) -> tuple[keras.Sequential, Arrays]:
    """The model, and for the report what it makes of its sample of the training images."""

    def ending_in(last: keras.Layer) -> keras.Sequential:
        pixel_shape = data.train.images.shape[1:]
        return setup.pipeline.classifier(pixel_shape, setup.inputs, setup.predictor.network, last)

    setup.predictor.load_weights(setup.model.teacher)
    ids = split.representative_sample(data.train.strata, task.sample_size, config.seed)
    sample = data.train.take(ids)
    seen = setup.pipeline.embed(sample, ending_in(keras.layers.Softmax()))
    familiarity = output.familiarity_among(seen.summaries, sample.group_ids)
    last = output.Answer.of(seen.summaries, familiarity, **task.calibration)
    no_labels = np.full(len(sample), UNLABELED)  # nothing is scored here
    return ending_in(last), {
        "sample_digests": sample.digests,
        "sample_predictions": task.predictions(
            [last(seen.logits).numpy()], no_labels, data.label_store
        ),
        "sample_familiarity": familiarity,
    }
