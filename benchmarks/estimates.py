"""Do a run's own figures hold? Its estimate, its verdict and its confidence, against the truth.

    python -m benchmarks.estimates ROOT [SET ...]

The sets are those of `benchmarks.field`. Each run has no held-out set, so it judges itself by
cross-validation. The truth about its error is the set's test/. The rule for "can't tell" is
compared on the training images whose labels were hidden.
"""

import dataclasses
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mean_teacher_tf import listening, resolve
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.build import TrainingState, build
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows import active_learning
from mean_teacher_tf.workflows.estimate import Estimate
from mean_teacher_tf.workflows.plan import with_scenes
from mean_teacher_tf.workflows.train import with_devices

SEEDS, ROUNDS, ROUND_SIZE = range(3), 3, 30
RANDOM_COUNTS = (30, 100)
WRONG_FRACTION = 0.05
BINS = 10


@dataclass(frozen=True)
class Outcome:
    """One model on one choice of labels."""

    estimate: Estimate
    on_test: ClassScores
    hidden_error: float


def scores_on(examples: Examples, probabilities: np.ndarray) -> ClassScores:
    return ClassScores(probabilities, examples.labels, groups=examples.group_ids)


def calibration_error(scores: ClassScores) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over bins."""
    confidence = scores.probabilities.max(1)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, scores.weights * (~scores.wrong - confidence))
    return float(np.abs(gaps).sum() / scores.weights.sum())


def cross_validated(state: TrainingState, data: Splits) -> ScoredSet:
    parts = folds.make(with_scenes(state.config, data), state.config.seed)
    return ScoredSet.of_folds(data.train, parts, refit.cross_validate(state, parts))


class Trials:
    """The default recipe and its baseline on one set, each traced once."""

    def __init__(self, folder: Path) -> None:
        config, devices = with_devices(resolve(dataset=folder / "train", test=folder / "test"))
        self.folder, self.full = folder, load_data(config)
        self.train, self.configs = self.full.train, (labels_only(config), config)
        self.states = [build(each, self.train, devices.strategy) for each in self.configs]
        self.vectors = FrozenFeatures(config).similarity_vectors(self.train)

    def labeled(self, mask: np.ndarray, **picks: np.ndarray) -> Splits:
        train = self.train.relabeled(np.where(mask, self.train.labels, UNLABELED))
        digests = {name: train.digests[which] for name, which in picks.items()}
        return dataclasses.replace(self.full, train=train, test=train.take([]), **digests)

    def run(self, data: Splits) -> list[Outcome]:
        """The baseline's outcome and then the teacher's, which stays in memory."""
        outcomes, hidden = [], self.train.take(~data.train.labeled)
        for state in self.states:
            out_of_fold = cross_validated(state, data)
            refit.fit_again(state, data.train)
            raw = state.predict(self.full.test)
            calibrated = state.task.calibrated_on([out_of_fold.scores]).calibrated(raw)
            outcomes.append(
                Outcome(
                    Estimate.from_folds("", data, out_of_fold),
                    scores_on(self.full.test, calibrated),
                    scores_on(hidden, state.predict(hidden)).error,
                )
            )
        return outcomes

    def balanced(self, per_class: int) -> Iterator[Splits]:
        for table in sorted(self.folder.glob(f"labels-{per_class}-*.csv")):
            listed = load_data(resolve(dataset=table)).train
            yield self.labeled(np.isin(self.train.digests, listed.digests[listed.labeled]))

    def at_random(self) -> Iterator[Splits]:
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(self.train))
            yield from (self.labeled(order < count) for count in RANDOM_COUNTS)

    def suggested(self) -> Iterator[Splits]:
        """Each round's picks come from the teacher that `run` has trained in between."""
        groups = self.train.group_ids
        for seed in SEEDS:
            known, random = np.zeros((2, len(groups)), bool)
            uncertainty = np.ones(len(groups))
            for _ in range(ROUNDS):
                pool = np.flatnonzero(~np.isin(groups, groups[known]))
                picks, is_random = active_learning.pick(
                    self.vectors[pool],
                    uncertainty[pool],
                    groups[pool],
                    self.vectors[known],
                    ROUND_SIZE,
                    seed,
                )
                known[pool[picks]] = random[pool[picks[is_random]]] = True
                yield self.labeled(known, suggested=known & ~random, random=random)
                uncertainty = self.states[1].task.uncertainty(self.states[1].predict(self.train))

    def planted_found(self, data: Splits, seed: int) -> float:
        """The share of some labels made wrong that is in the top tenth of the suspects."""
        random, labels = np.random.default_rng(seed), data.train.labels.copy()
        ids = np.flatnonzero(data.train.labeled)
        wrong = random.choice(ids, round(WRONG_FRACTION * len(ids)), replace=False)
        classes = len(data.classes)
        labels[wrong] = (labels[wrong] + random.integers(1, classes, len(wrong))) % classes
        data = dataclasses.replace(data, train=data.train.relabeled(labels))
        top = cross_validated(self.states[1], data).suspects()[: round(len(ids) / 10)]
        return np.isin(data.train.names[wrong], [each.path for each in top]).mean()


def coverage_row(name: str, teachers: list[Outcome]) -> str:
    columns = []
    for outcome in teachers:
        scores, truth = outcome.estimate.scores, outcome.on_test
        if isinstance(scores, ClassScores):
            meant = getattr(truth, scores.estimated_metric(outcome.estimate.is_random))
            (low, high), balanced = scores.error_interval, scores.balanced_interval
            holds = [low <= meant <= high, low <= truth.error <= high]
            holds.append(balanced.low <= truth.balanced_error <= balanced.high)
            columns.append([*holds, scores.error, meant, high - low])
    cells = [f"{value:.0%}" for value in np.mean(columns, 0)]
    miss = np.mean([calibration_error(each.on_test) for each in teachers])
    return f"| {name} | {len(columns)} of {len(teachers)} | {' | '.join(cells)} | {miss:.3f} |"


def report_rules(pairs: list[list[Outcome]]) -> None:
    rows = []
    for baseline, teacher in pairs:
        if teacher.estimate.scores and baseline.estimate.scores:
            comparison = teacher.estimate.scores.compared_with(baseline.estimate.scores)
            better_looking = baseline if comparison.difference > 0 else teacher
            if comparison.word == "can't tell":
                rows.append([each.hidden_error for each in (teacher, baseline, better_looking)])
    means = "teacher {:.1%}, baseline {:.1%}, lower estimate {:.1%}".format(*np.mean(rows, 0))
    print(f"\nIn {len(rows)} of {len(pairs)} runs we can't tell. Error on hidden labels: {means}")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1]).absolute()
    names = sys.argv[2:] or sorted({table.parent.name for table in root.glob("*/labels-*.csv")})
    results: dict[str, list[list[Outcome]]] = {}
    found = {}
    for name in names:
        with listening(lambda event: None):
            trials = Trials(root / name)
            for kind, choices in {
                "4 a class": trials.balanced(4),
                "16 a class": trials.balanced(16),
                "30 or 100 at random": trials.at_random(),
                "1 to 3 rounds of suggest": trials.suggested(),
            }.items():
                results.setdefault(kind, []).extend(map(trials.run, choices))
            found[name] = np.mean(
                list(map(trials.planted_found, trials.balanced(16), SEEDS, strict=True))
            )
        print(f"{name}: {found[name]:.0%} of wrong labels are in the top tenth", flush=True)
    print(f"Mean: {np.mean(list(found.values())):.0%}\n")
    print("| Labels | Runs with a figure | Holds what it stands for | Holds the error ", end="")
    print("| Balanced holds | Estimate | Truth | Width | Calibration error |")
    for kind, pairs in results.items():
        print(coverage_row(kind, [teacher for _, teacher in pairs]))
    report_rules([pair for pairs in results.values() for pair in pairs])


if __name__ == "__main__":
    main()
