"""Classify images into a table of path, label, confidence and unfamiliar, or segment them.

mean-teacher predict --run_dir=RUN --images=photos/new --output=predictions.csv
mean-teacher predict --run_dir=RUN --images=cells/new --output=new-masks         for segmentation
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import model_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data import summary
from mean_teacher_tf.data.readers import Listing
from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.tasks.writer import LabelTable, MaskFolder

FLAGS = model_flags.FLAGS | {
    "images": Flag("An image, a tree of images, or a table of paths.", required=True),
    "output": Flag("The CSV file to write, or for segmentation a new folder.", required=True),
    "probabilities": Flag("Add a column for each class's probability.", switch=True),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run, output = model_flags.chosen_model(given), Path(given["output"]).expanduser()
    listing = Listing(task=run.task_name())
    source = existing("images", given["images"])
    paths = [each.path for each in listing.unlabeled(source, "images")]
    with_probabilities, per_pixel = given.get("probabilities", False), TASKS[listing.task].per_pixel
    if per_pixel and with_probabilities:
        raise UserError("--probabilities is not for segmentation. mean_teacher_tf.load gives them.")
    writer = (
        MaskFolder(output, source, paths) if per_pixel else LabelTable(output, with_probabilities)
    )
    startup.load_tensorflow()
    from mean_teacher_tf.workflows import predict

    model = predict.Model(run)
    unfamiliar = writer.write(model.task, model.answers_with_progress(paths, listing.problems))
    summary.warn_of(listing.problems)
    notes = {"unfamiliar": sum(unfamiliar), "skipped": len(paths) - len(unfamiliar)}
    said = "".join(f"; {count:,} {kind}" for kind, count in notes.items() if count)
    messages.say("Predicted", f"{len(unfamiliar):,} images into {output}{said}")
    for limit in model.limits():
        messages.say("Note", limit)
