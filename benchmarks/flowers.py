"""Three experiments with the photos recipe, on class folders under ROOT/train and ROOT/test.

python -m benchmarks.flowers seeds ROOT      20 labels, over ten seeds
python -m benchmarks.flowers suggest ROOT    10 labels, then 20 suggested or 20 random ones
python -m benchmarks.flowers foreign ROOT    three classes, in a pool that is half foreign
"""

import dataclasses
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.field import QUICK
from mean_teacher_tf import resolve, train
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import suggest


def error(config: Config, folder: Path, data: Splits | None = None, save: bool = False) -> float:
    run = train(config.replace(run_dir=str(folder)), data, save=save, serve=False, verdict=False)
    return run.result()["test_error"]


def twenty_labels(root: str, seed: int, folder: Path) -> dict[str, float]:
    config = resolve(dataset=root, labels=20, seed=seed, backbone=QUICK)
    return {
        "mean teacher": error(config, folder / "teacher"),
        "labels only": error(labels_only(config), folder / "baseline"),
    }


def suggested_or_random(root: str, seed: int, folder: Path) -> dict[str, float]:
    config = resolve(dataset=root, labels=10, seed=seed, backbone=QUICK)
    errors = {"10 labels": error(config, folder / "first", save=True)}
    pool = load_data(config).train
    picks: dict[str, Any] = {
        "suggested": suggest.next_round(Run(folder / "first"), None, 20, [])["path"],
        "random": np.random.default_rng(seed).choice(pool.names[~pool.labeled], 20, replace=False),
    }
    for name, paths in picks.items():
        table = folder / f"{name}.csv"
        table_io.write(table, ("path", "label"), [(path, Path(path).parent.name) for path in paths])
        errors[name] = error(config.replace(extra_labels=(str(table),)), folder / name)
    return errors


def foreign_pool(root: str, seed: int, folder: Path) -> dict[str, float]:
    """Each seed has three other classes, with four labels each."""
    config = resolve(dataset=root, seed=seed, backbone=QUICK)
    full, random = load_data(config), np.random.default_rng(seed)
    kept = np.sort((2 * seed + np.arange(3)) % len(full.classes))
    renumber = np.full(len(full.classes) + 1, -1)
    renumber[kept] = range(3)
    pool, test = (each.relabeled(renumber[each.labels]) for each in (full.train, full.test))
    sides = [random.permutation(np.flatnonzero(side)) for side in (pool.labeled, ~pool.labeled)]
    half = min(map(len, sides))
    store = LabelStore(tuple(full.classes[label] for label in kept))
    pool, test = (dataclasses.replace(each, label_store=store) for each in (pool, test))
    pool = split.keep_labels(pool.take(np.concatenate([side[:half] for side in sides])), 12, seed)
    data = Splits(pool, test.take([]), test.take(test.labeled), full.preprocessing)
    return {
        "mean teacher": error(config, folder / "teacher", data),
        "labels only": error(labels_only(config), folder / "baseline", data),
    }


def main() -> None:
    experiments = {
        "seeds": (twenty_labels, 10),
        "suggest": (suggested_or_random, 5),
        "foreign": (foreign_pool, 3),
    }
    if len(sys.argv) != 3 or sys.argv[1] not in experiments:
        sys.exit(__doc__)
    experiment, seeds = experiments[sys.argv[1]]
    results = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            results.append(experiment(sys.argv[2], seed, Path(folder)))
    for name in results[0]:
        errors = [result[name] for result in results]
        print(f"{name:14} mean {np.mean(errors):.1%}:", *(f"{each:.1%}" for each in errors))


if __name__ == "__main__":
    main()
