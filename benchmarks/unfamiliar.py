"""How many of its own test images, and of the other sets', each set's model flags as unfamiliar.

    python -m benchmarks.unfamiliar ROOT [--flag=value ...]

The sets are those of `benchmarks.field`, with 16 labels a class. Training flags are passed on.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from mean_teacher_tf import listening, pipelines, train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data import cached_files
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.runs.teacher import load_teacher


def flagged(folder: Path, tests: list[Path], flags: list[str]) -> dict[Path, float]:
    config = read_config([f"--dataset={folder / 'labels-16-0.csv'}", "--noverdict", *flags])
    with tempfile.TemporaryDirectory() as scratch:
        run = train(config.replace(run_dir=scratch), serve=False)
        teacher = load_teacher(run)
        preprocessing = run.preprocessing(teacher.pixel_shape)
    shares = {}
    for test in tests:
        images = cached_files.read(
            list(map(Record, RecordLoader().images(test, "test"))),
            LabelStore(),
            preprocessing,
            [],
            config.caches_pixels,
        )
        outputs = Outputs.concatenate(pipelines.for_config(config).predict(teacher, images))
        shares[test] = float(np.mean(outputs.unfamiliar))
    return shares


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folders = sorted(
        table.parent for table in Path(sys.argv[1]).absolute().glob("*/labels-16-0.csv")
    )
    rows = []
    for folder in folders:
        with listening(lambda event: None):
            shares = flagged(folder, [each / "test" for each in folders], sys.argv[2:])
        rows.append((shares.pop(folder / "test"), float(np.mean(list(shares.values())))))
        print(f"{folder.name}: own {rows[-1][0]:.1%}, others {rows[-1][1]:.1%}", flush=True)
    print("Mean: own {:.1%}, others {:.1%}".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
