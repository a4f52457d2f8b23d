"""Score a trained model on labelled images. Images that it was trained on are left out.

mean-teacher evaluate --run_dir=RUN --test=photos/test
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.commands import model_flags, reading_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data.problems import Problem, warn_of

FLAGS = model_flags.FLAGS | {
    "test": Flag("The images to score, laid out as for train.", required=True),
    "output_dir": Flag("Where its report and mistakes go. Default: under RUN/evaluations/."),
    **reading_flags.FOR_LABELS,
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = model_flags.chosen_model(given)
    test = existing("test", given["test"])
    loader = reading_flags.loader(given, test, run)
    folder = _folder(given, test)
    listed = loader.scorable(test, "test")
    records = [record for record in listed if record.label]
    unlabeled = (record.path for record in listed if not record.label)
    loader.problems += [Problem(path, "not scored", "it has no label") for path in unlabeled]
    startup.load_tensorflow()
    from mean_teacher_tf.workflows import evaluate

    evaluated = evaluate.score(run, records, loader.problems)
    if not len(evaluated.scores):
        raise UserError(f"The model was trained on every image in --test={given['test']}.")
    warn_of(loader.problems)
    task, scores = evaluated.classifier.task, evaluated.scores
    result = f"on {scores.size_text()}: {scores.describe(2)}"
    class_warnings = scores.class_warnings(task.classes)
    messages.say("Result", f"{task.title} {result}")
    for sentence in class_warnings:
        messages.say("", sentence)
    task.reporter.say(scores)

    if "output_dir" not in given and not os.access(run.path, os.W_OK):
        messages.say("Report", "none, since the run cannot be written to. Give --output_dir.")
        return
    folder = evaluate.free_folder(folder)
    lines = [f"{run.path} was scored on {test}.", f"The {task.title} {result}.", *class_warnings]
    evaluated.write(folder, lines, loader.problems)
    messages.say("Report", f"{folder / 'report.html'}, with {evaluate.MISTAKES} beside it")


def _folder(given: Mapping[str, Any], test: Path) -> Path:
    if "output_dir" not in given:
        tag = hex_digest(os.fsencode(test), given.get("model", "shipped").encode())[:6]
        return Path(given["run_dir"], "evaluations", f"{test.stem}-{tag}").expanduser()
    folder = Path(given["output_dir"]).expanduser()
    if any(folder.glob("[!.]*")) and not (folder / "mistakes.csv").exists():
        raise UserError(f"--output_dir={folder} holds other files. Name a new folder.")
    return folder
