"""Publish a trained teacher as the next numbered version in a folder that TF Serving watches.

mean-teacher export --run_dir=RUN --export_dir=models/classifier
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf import console
from mean_teacher_tf.commands import startup
from mean_teacher_tf.commands.parsing import RUN_DIR, Flag, parse
from mean_teacher_tf.run import Run

FLAGS = {"run_dir": RUN_DIR, "export_dir": Flag("The folder of versions.", required=True)}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = Run.finished_at(given["run_dir"])
    startup.load_tensorflow()
    from mean_teacher_tf import inference
    from mean_teacher_tf.serving import export

    folder = Path(given["export_dir"]).expanduser()
    console.say("Export", str(export.publish(inference.load_teacher(run), run.classes(), folder)))
