"""Classify images into a table of path, label, confidence and unfamiliar, or segment them.

mean-teacher predict --run_dir=RUN --images=photos/new --output=predictions.csv
mean-teacher predict --run_dir=RUN --images=cells/new --output=new-masks         for segmentation
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import model_flags, reading_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data.problems import warn_of

FLAGS = model_flags.FLAGS | {
    "images": Flag("An image, a tree of images, or a table of paths.", required=True),
    "output": Flag("The CSV file to write, or for segmentation a new folder.", required=True),
    "probabilities": Flag("Add a column for each class's probability.", switch=True),
    "polygons": Flag("For segmentation, write LabelMe files in place of PNGs.", switch=True),
    "explain": Flag("Also write a page of heatmaps and similar labelled images.", switch=True),
    **reading_flags.FOR_IMAGES,
}
MAX_EXPLAINED = 200


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run, output = model_flags.chosen_model(given), Path(given["output"]).expanduser()
    source = existing("images", given["images"])
    loader = reading_flags.loader(given, source, run)
    paths = loader.images(source, "images")
    explains = given.get("explain", False)
    if explains and len(paths) > MAX_EXPLAINED:
        raise UserError(
            f"--explain takes up to {MAX_EXPLAINED} images, and --images has {len(paths):,}."
        )
    startup.load_tensorflow()
    from mean_teacher_tf.runs.teacher import load_task
    from mean_teacher_tf.workflows import report
    from mean_teacher_tf.workflows.predict import Classifier, PredictedBatch

    task = load_task(run)
    switches = given.get("probabilities", False), given.get("polygons", False)
    writer = task.writer(task, output, source, paths, *switches)
    classifier = Classifier(run)
    batches: Iterable[PredictedBatch] = classifier.predict_files(paths, loader.problems)
    if explains:
        classifier.check_explainable()
        batches = list(batches)
    unfamiliar = writer.write(classifier.predictions(batches))
    warn_of(loader.problems)
    notes = {"unfamiliar": sum(unfamiliar), "skipped": len(paths) - len(unfamiliar)}
    said = "".join(f"; {count:,} {kind}" for kind, count in notes.items() if count)
    messages.say("Predicted", f"{len(unfamiliar):,} images into {output}{said}")
    for limit in classifier.limits:
        messages.say("Note", limit)
    if explains:
        page = output.with_suffix(".explained.html")
        report.write_explanations(page, classifier, batches, len(unfamiliar))
        messages.say("Explained", str(page))
