"""The flags by which a command names a finished run, and one of its models."""

from collections.abc import Mapping
from typing import Any

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import startup
from mean_teacher_tf.commands.parsing import Flag
from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.runs.directory import MODEL_TITLES, MODELS, Run

FLAGS = {
    "run_dir": Flag("The directory of a finished run.", required=True),
    "model": Flag(
        f"Which of its models to use: {', '.join(MODELS)}. The default, shipped, is the one "
        "that the verdict named."
    ),
    "module": Flag("A module of yours to import first, if the network has layers of your own."),
}


def chosen_model(given: Mapping[str, Any]) -> Run:
    """The run that holds the model to use. It says which one that is."""
    run, name = Run.finished_at(given["run_dir"]), given.get("model", "shipped")
    model = run.model(name)
    if "module" in given:
        startup.load_tensorflow()
        plugins.import_module(given["module"])
    which = MODEL_TITLES[run.shipped if name == "shipped" else name]
    reason = ", which the verdict named" if name == "shipped" and run.has_verdict else ""
    messages.say("Model", f"the {which}{reason}")
    return model
