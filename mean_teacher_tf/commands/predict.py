"""Classify images with a trained model, into a table of path, label, confidence and unfamiliar.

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
    "probabilities": Flag("Add a column for each class's probability.", switch=True),
}
HEADER = ("path", "label", "confidence", "unfamiliar")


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
    header, rows = list(HEADER), []
    if given.get("probabilities"):
        header += [f"{name} probability" if name.casefold() in HEADER else name for name in classes]
    read = itertools.compress(paths, found.readable)
    for path, row, unfamiliar in zip(read, found.probabilities, found.unfamiliar, strict=True):
        figures = [round(float(value), 6) for value in row]
        cells = sheets.path_cell(path, output), classes[row.argmax()], max(figures), int(unfamiliar)
        rows.append([*cells, *figures] if given.get("probabilities") else list(cells))
    summary.warn_of(listing.problems)
    replaceable.check(output, "output")  # again, since that took a while
    sheets.write(output, header, rows)
    replaceable.record(output)

    notes = {"unfamiliar": found.unfamiliar.sum(), "skipped": len(paths) - len(rows)}
    said = "".join(f"; {count:,} {kind}" for kind, count in notes.items() if count)
    messages.say("Predicted", f"{len(rows):,} images into {output}{said}")
    for limit in predict.limits_of(teacher):
        messages.say("Note", limit)
