"""Scoring recipes on their own labels, when there is no held-out set."""

import dataclasses

import numpy as np

from mean_teacher_tf import pipelines
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training import loop
from mean_teacher_tf.training.folds import predict_folds
from mean_teacher_tf.training.scores import Scores


def estimate(configs: list[Config], data: Data, run: Run) -> tuple[str, list[Scores]]:
    """How the scores were made, in words, and each recipe's scores on the same images.

    There are no scores if no label can be held out.
    """
    pipeline = pipelines.for_recipe(configs[0])
    parts = folds.make(data, pipeline.content_vectors(data.train), configs[0].seed)
    if not parts:
        return "", []
    if pipeline.trains_quickly:
        return "cross-validation", _on_every_fold(configs, data, parts)
    messages.say("Estimating", "there is no held-out set, so each recipe trains again on a fold")
    return "one held-out fold", [_on_one_fold(config, parts[0], run) for config in configs]


def _on_every_fold(configs: list[Config], data: Data, parts: list[Data]) -> list[Scores]:
    strategy = loop.find_devices(configs[0])[1].strategy
    labels = np.concatenate([part.validation.labels for part in parts])
    progress = messages.Progress("Estimating", len(configs) * len(parts), "folds")
    scores = []
    for config in configs:
        predictions = []
        for probabilities in predict_folds(config, data, parts, strategy):
            predictions.append(probabilities)
            progress.advance()
        scores.append(Scores(np.concatenate(predictions), labels))
    progress.close()
    return scores


def _on_one_fold(config: Config, part: Data, run: Run) -> Scores:
    """This takes as long as the run itself, so it has a directory and can be resumed."""
    data_hash = hex_digest(repr(part.fingerprints()).encode())[:6]
    folder = run.path / "folds" / f"{config.method}-{data_hash}"
    config = dataclasses.replace(config, run_dir=str(folder), eval_every=config.steps)
    trained = loop.train(config, part, save=False, topic="Fold")
    if not trained.finished:  # a worker other than the chief has no files
        return Scores(np.zeros((0, len(part.classes))), np.zeros(0, int))
    return Scores(trained.probabilities("validation"), part.validation.labels)
