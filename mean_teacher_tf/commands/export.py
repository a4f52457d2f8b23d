"""Publish a trained teacher as the next numbered version in a folder that TF Serving watches.

mean-teacher export --run_dir=RUN --export_dir=models/classifier
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import startup
from mean_teacher_tf.commands.parsing import RUN_DIR, Flag, parse
from mean_teacher_tf.runs.directory import Run

FLAGS = {
    "run_dir": RUN_DIR,
    "export_dir": Flag("The folder that holds the numbered versions.", required=True),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = Run.finished_at(given["run_dir"])
    startup.load_tensorflow()
    from mean_teacher_tf.exporting import saved_model
    from mean_teacher_tf.runs.teacher import load_teacher

    folder = Path(given["export_dir"]).expanduser()
    messages.say(
        "Export", str(saved_model.publish(load_teacher(run), run.classes(), run.framing(), folder))
    )
