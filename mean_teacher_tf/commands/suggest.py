"""Choose which images to label, and write a table to fill in, with a contact sheet.

  mean-teacher suggest --images=photos --count=20 --output=round1.csv     what to label first
  mean-teacher suggest --run_dir=RUN --count=20 --output=round2.csv       what to label next

Fill in the label column. Train on the first table with --dataset, and add later ones with
--extra_labels. A third of the images are picked at random, and only those are ever scored.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import model_flags, reading_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data.problems import Problems, warn_of
from mean_teacher_tf.data.readers.loader import RecordLoader, detect_task
from mean_teacher_tf.recipes.registry import DEFAULT_TASK, TASKS
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.workflows.configure import resolve

FLAGS = {
    "run_dir": Flag("A finished run, whose model says what it is unsure of."),
    "model": model_flags.FLAGS["model"],
    "module": model_flags.FLAGS["module"],
    "images": Flag("The images to choose from. Default: the run's unlabelled ones."),
    "count": Flag("How many images to choose.", required=True),
    "output": Flag("The CSV file to write.", required=True),
    "backbone": Flag("Without a run: a keras-hub preset or its folder, as for train."),
    "image_size": Flag("Without a run: the side in pixels, as for train."),
    **reading_flags.FOR_IMAGES,
    "masks": reading_flags.FOR_LABELS["masks"],
}
_KEEP = ", and keep the column picked"
INSTRUCTIONS = {
    "classification": ("label", f"fill in the label column (several tags as sea;sunset){_KEEP}"),
    "multilabel": ("tags", f"fill in the tags column, as in sea;sunset or none{_KEEP}"),
    "segmentation": ("label", "draw a mask for each of these images"),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    if not given["count"].isdecimal() or not (count := int(given["count"])):
        raise UserError(f"--count={given['count']} must be a whole number, 1 or more.")
    images = existing("images", given["images"]) if "images" in given else None
    run = model_flags.chosen_model(given) if "run_dir" in given else None
    own = {name: given[name] for name in ("backbone", "image_size") if name in given}
    if not (run or images):
        raise UserError("Give --run_dir, or --images to choose a first set.")
    if "model" in given and not run:
        raise UserError("--model needs --run_dir.")
    if run and own:
        raise UserError(f"--{next(iter(own))} cannot be used with --run_dir, which decides it.")
    startup.load_tensorflow()
    from mean_teacher_tf.workflows import suggest

    output = Path(given["output"]).expanduser()
    suggest.check_new(output)
    problems: Problems = []
    if run:
        loader = reading_flags.loader(given, images or run.path, run)
        paths = loader.images(images, "images") if images else None
        task, problems = loader.task, loader.problems
        columns = suggest.next_round(run, paths, count, problems)
    elif images:
        task, paths = _pool(images, reading_flags.options(given, images), problems)
        config = resolve(dataset=images, task=DEFAULT_TASK, **own)  # for one vector an image
        columns = suggest.first_round(config, paths, count, problems)
    warn_of(problems)
    column, instruction = INSTRUCTIONS[task]
    sheet = suggest.write(output, columns, column)
    messages.say("Table", f"{output}: {instruction}")
    messages.say("Images", str(sheet))


def _pool(images: Path, options: DataConfig, problems: Problems) -> tuple[str, list[str]]:
    """The task, and the paths to choose from: all, or in segmentation those without a mask."""
    loader = RecordLoader(problems=problems, options=options)
    with contextlib.suppress(UserError):  # labels that are ambiguous are not needed here
        loader = RecordLoader(detect_task([images], options), problems, options=options)
    if not TASKS[loader.task].per_pixel:
        return DEFAULT_TASK, loader.images(images, "images")
    records = loader.read(images, "images")
    if paths := [r.path for r in records if r.split in ("", "train") and not r.label]:
        return loader.task, paths
    raise UserError(f"--images={images} has no training image without a mask.")
