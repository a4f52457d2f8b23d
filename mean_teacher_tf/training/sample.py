"""A trained model's view of some training images: for the report, and to flag unfamiliar ones."""

import dataclasses

import numpy as np

from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.inference import out_of_distribution
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.inference.output import CalibratedOutput
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training.build import TrainingState

MIN_PICTURES = 10  # to tell from how they differ what is unfamiliar


def finished_model(
    state: TrainingState, task: Task, train: Examples
) -> tuple[InferenceModel, Arrays]:
    """The teacher with the task's calibration and with references, and what the report needs."""
    sample, others = _drawn(train, task.sample_size, state.config.seed)
    inputs, batches_of_embeddings = tiles.as_inputs(sample), []

    def noting_embeddings(batch: Outputs) -> Outputs:
        batches_of_embeddings.append(batch.embeddings)
        return batch

    state.float32_network.set_weights(state.model.teacher.get_weights())
    outputs = map(noting_embeddings, state.pipeline.predict_inputs(state.inference, inputs))
    batches = (each.for_scoring for each in tiles.joined(outputs, sample))
    predictions = task.predictions(batches, np.full(len(sample), UNLABELED), train.label_store)

    if len(others):
        more = tiles.as_inputs(others, task.sample_size)
        batches_of_embeddings += [
            each.embeddings for each in state.pipeline.predict_inputs(state.inference, more)
        ]
        # Tiles are numbered by their pictures, from 0 in each of the two sets.
        inputs += dataclasses.replace(more, groups=more.groups + len(sample))
    embeddings, groups = np.concatenate(batches_of_embeddings), inputs.group_ids
    groups = groups if len(np.unique(groups)) > 1 else np.arange(len(groups))
    familiarity = out_of_distribution.leave_group_out_familiarity(embeddings, groups)
    activation, offsets = task.objective().activation, state.inference.output.offsets
    output = CalibratedOutput(embeddings.shape, activation, offsets=offsets, **task.calibration)
    references = out_of_distribution.normalized(embeddings).numpy()
    output.set_weights([references, np.float32(out_of_distribution.threshold(familiarity))])
    by_image = np.split(familiarity, tiles.counts(sample).cumsum())[:-1]
    arrays = {
        "sample_digests": sample.digests,
        "sample_predictions": task.calibrated(predictions),
        "sample_familiarity": np.array(list(map(np.median, by_image))),
    }
    arrays |= {f"unlike_{name}": each for name, each in state.inputs.unlike.items()}
    return dataclasses.replace(state.inference, output=output), arrays


def _drawn(train: Examples, size: int, seed: int) -> tuple[Examples, Examples]:
    """Images to predict, of `size` tiles, and if those are few, others to take references from."""
    most = train.take(split.representative_sample(train.strata, size, seed))
    count = len(tiles.within(most, size))
    if count >= min(MIN_PICTURES, len(most)):
        return train.take(split.representative_sample(train.strata, count, seed)), train.take([])
    most = most.take(np.argsort(most.labeled, stable=True))
    sample = tiles.within(most, size, at_least=1)
    return sample, most.take(np.arange(len(sample), len(most)))
