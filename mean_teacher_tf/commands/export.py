"""Publish a trained teacher as the next numbered version in a folder that TF Serving watches.

mean-teacher export --run_dir=RUN --export_dir=models/classifier
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import finished, startup
from mean_teacher_tf.commands.parsing import Flag, parse

FLAGS = finished.FLAGS | {
    "export_dir": Flag("The folder that holds the numbered versions.", required=True),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = finished.chosen_model(given)
    startup.load_tensorflow()
    from mean_teacher_tf.exporting import saved_model
    from mean_teacher_tf.runs.teacher import load_teacher

    folder = Path(given["export_dir"]).expanduser()
    teacher = load_teacher(run)
    version = saved_model.publish(
        teacher, run.classes(), run.frame(teacher.input_shape[1:]), folder
    )
    messages.say("Export", str(version))
