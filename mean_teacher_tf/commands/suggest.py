"""Choose which images to label, and write a table to fill in, with a contact sheet.

  mean-teacher suggest --images=photos --count=20 --output=round1.csv     what to label first
  mean-teacher suggest --run_dir=RUN --count=20 --output=round2.csv       what to label next

Fill in the label column. Train on the first table with --dataset, and add later ones with
--extra_labels. A third of the images are picked at random, and only those are ever scored.
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import model_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data import summary
from mean_teacher_tf.recipes.flagfiles import read_value
from mean_teacher_tf.recipes.paths import has_masks
from mean_teacher_tf.recipes.resolve import resolve

FLAGS = {
    "run_dir": Flag("A finished run, whose model says what it is unsure of."),
    "model": model_flags.FLAGS["model"],
    "module": model_flags.FLAGS["module"],
    "images": Flag("The images to choose from. Default: the run's unlabelled ones."),
    "count": Flag("How many images to choose.", required=True),
    "output": Flag("The CSV file to write.", required=True),
    "backbone": Flag("Without a run: a keras-hub preset or its folder, as for train."),
    "image_size": Flag("Without a run: the side in pixels, as for train."),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    if not given["count"].isdecimal() or not (count := int(given["count"])):
        raise UserError(f"--count={given['count']} must be a whole number, 1 or more.")
    images = existing("images", given["images"]) if "images" in given else None
    run = model_flags.chosen_model(given) if "run_dir" in given else None
    own = {
        name: read_value(name, given[name]) for name in ("backbone", "image_size") if name in given
    }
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
    problems: list[tuple[str, str]] = []
    if run:
        columns = suggest.next_round(run, images, count, problems)
    elif images:
        config = resolve(dataset=images, task="classification", **own)  # for one vector an image
        columns = suggest.first_round(config, images, count, problems)
    summary.warn_of(problems)
    keep = ", and keep the column picked"
    column, job = "label", f"fill in the label column (several tags as sea;sunset){keep}"
    if run and run.task_name() == "multilabel":
        column, job = "tags", f"fill in the tags column, as in sea;sunset or none{keep}"
    elif not run and has_masks(str(images)):
        job = "draw a mask for each of these images"
    sheet = suggest.write(output, columns, column)
    messages.say("Table", f"{output}: {job}")
    messages.say("Pictures", str(sheet))
