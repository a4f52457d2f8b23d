"""Putting together the model that is saved and served, from a trained teacher."""

import keras

from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.data import split
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.networks import answer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.training.build import Setup

MOST_REFERENCES = 2000  # training images that the model keeps a summary of


def assemble(
    config: Config, data: Data, setup: Setup, temperature: float | None
) -> tuple[keras.Sequential, Arrays]:
    """The model, and for the report what it makes of its sample of the training images."""

    def ending_in(last: keras.Layer) -> keras.Sequential:
        pixel_shape = data.train.images.shape[1:]
        return setup.pipeline.classifier(pixel_shape, setup.inputs, setup.predictor.network, last)

    setup.predictor.load_weights(setup.model.teacher)
    ids = split.representative_sample(data.train.labels, MOST_REFERENCES, config.seed)
    sample = data.train.take(ids)
    seen = setup.pipeline.embed(sample, ending_in(keras.layers.Softmax()))
    familiarity = answer.familiarity_among(seen.summaries, sample.group_ids)
    last = answer.Answer.of(seen.summaries, familiarity, temperature)
    return ending_in(last), {
        "sample_digests": sample.digests,
        "sample_probabilities": last(seen.logits).numpy(),
        "sample_familiarity": familiarity,
    }
