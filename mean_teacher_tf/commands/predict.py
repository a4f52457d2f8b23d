"""Classify images into a table of path, label, confidence and unfamiliar, or segment them.

mean-teacher predict --run_dir=RUN --images=photos/new --output=predictions.csv
mean-teacher predict --run_dir=RUN --images=cells/new --output=new-masks         for segmentation
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import model_flags, reading_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data.problems import warn_of

FLAGS = model_flags.FLAGS | {
    "images": Flag("An image, a tree of images, or a table of paths.", required=True),
    "output": Flag("The CSV file to write, or for segmentation a new folder.", required=True),
    "probabilities": Flag("Add a column for each class's probability.", switch=True),
    "polygons": Flag("For segmentation, write LabelMe files in place of PNGs.", switch=True),
    **reading_flags.FOR_IMAGES,
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run, output = model_flags.chosen_model(given), Path(given["output"]).expanduser()
    source = existing("images", given["images"])
    loader = reading_flags.loader(given, source, run)
    paths = loader.images(source, "images")
    startup.load_tensorflow()
    from mean_teacher_tf.runs.teacher import load_task
    from mean_teacher_tf.workflows.predict import Classifier

    task = load_task(run)
    switches = given.get("probabilities", False), given.get("polygons", False)
    writer = task.writer(task, output, source, paths, *switches)
    classifier = Classifier(run)
    batches = classifier.predict_files(paths, loader.problems)
    unfamiliar = writer.write(classifier.predictions(batches))
    warn_of(loader.problems)
    notes = {"unfamiliar": sum(unfamiliar), "skipped": len(paths) - len(unfamiliar)}
    said = "".join(f"; {count:,} {kind}" for kind, count in notes.items() if count)
    messages.say("Predicted", f"{len(unfamiliar):,} images into {output}{said}")
    for limit in classifier.limits:
        messages.say("Note", limit)
