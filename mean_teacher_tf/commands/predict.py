"""Classify images with a trained model, into a table of path, label and confidence.

mean-teacher predict --run_dir=RUN --images=photos/new --output=predictions.csv
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages, replaceable
from mean_teacher_tf.commands import finished, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data import sheets, summary
from mean_teacher_tf.data.listing import Listing

FLAGS = finished.FLAGS | {
    "images": Flag("An image, a tree of images, or a table of paths.", required=True),
    "output": Flag("The CSV file to write.", required=True),
}
HEADER = ("path", "label", "confidence")


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run, output = finished.chosen_model(given), Path(given["output"]).expanduser()
    replaceable.check(output, "output")
    listing = Listing()
    paths = [each.path for each in listing.unlabeled(existing("images", given["images"]), "images")]
    startup.load_tensorflow()
    from mean_teacher_tf.runs.teacher import load_teacher
    from mean_teacher_tf.workflows import predict

    teacher, classes = load_teacher(run), run.classes()
    found = predict.classify(teacher, run.frame(teacher.input_shape[1:]), paths, listing.problems)
    read = itertools.compress(paths, found.readable)
    rows = [
        (sheets.path_cell(path, output), classes[row.argmax()], round(float(row.max()), 6))
        for path, row in zip(read, found.probabilities, strict=True)
    ]
    summary.warn_of(listing.problems)
    replaceable.check(output, "output")  # again, since that took a while
    sheets.write(output, HEADER, rows)
    replaceable.record(output)
    skipped = f"; {len(paths) - len(rows):,} skipped" if len(rows) < len(paths) else ""
    messages.say("Predicted", f"{len(rows):,} images into {output}{skipped}")
