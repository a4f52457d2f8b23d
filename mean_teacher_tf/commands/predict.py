"""Classify images with a trained teacher, into a table of path, label and confidence.

mean-teacher predict --run_dir=RUN --images=photos/new --output=predictions.csv
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import startup
from mean_teacher_tf.commands.parsing import RUN_DIR, Flag, existing, parse
from mean_teacher_tf.data import listing, tables
from mean_teacher_tf.runs.directory import Run

FLAGS = {
    "run_dir": RUN_DIR,
    "images": Flag("An image, a tree of images, or a table of paths.", required=True),
    "output": Flag("The CSV file to write.", required=True),
}
HEADER = ("path", "label", "confidence")


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run, output = Run.finished_at(given["run_dir"]), Path(given["output"]).expanduser()
    if output.exists():
        with open(output, "rb") as file:
            if file.readline(100).strip() not in (b"", ",".join(HEADER).encode()):
                raise UserError(f"--output={output} holds something else. Name a new file.")
    paths = [path for path, _ in listing.unlabeled(existing("images", given["images"]), "images")]
    startup.load_tensorflow()
    from mean_teacher_tf.runs.teacher import load_teacher
    from mean_teacher_tf.workflows import predict

    readable, probabilities, _ = predict.classify(load_teacher(run), run.framing(), paths)
    classes = run.classes()
    rows = [
        (tables.path_cell(path, output), classes[row.argmax()], round(float(row.max()), 6))
        for path, row in zip(itertools.compress(paths, readable), probabilities, strict=True)
    ]
    tables.write(output, HEADER, rows)
    skipped = f"; {len(paths) - len(rows):,} skipped" if len(rows) < len(paths) else ""
    messages.say("Predicted", f"{len(rows):,} images into {output}{skipped}")
