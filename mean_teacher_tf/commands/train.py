"""Train a classifier on a few labelled and many unlabelled images, and export the teacher.

  mean-teacher train                                      digits with 50 labels, in a minute
  mean-teacher train --dataset=cifar10 --labels=4000      the paper's recipe
  mean-teacher train --dataset=photos/labeled --unlabeled=photos/rest
  mean-teacher train --dataset=cells                      segmentation, from images/ and masks/

The data set, label count and method pick a recipe. --preset picks another, and the flags below
beat both. --flagfile=FILE reads flags from a file. The same command again carries on a run.
"""

import time
from collections.abc import Sequence

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.messages.events import Event
from mean_teacher_tf.commands import parsing, startup
from mean_teacher_tf.recipes import config, plugins, presets
from mean_teacher_tf.recipes.fields import BOOLEAN, PATHS
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.workflows.configure import resolve


def _flag(name: str) -> parsing.Flag:
    flag = config.FLAGS[name]
    choices = presets.names() if name == "preset" else flag.type.choices
    text = f"{flag.help} It is one of {', '.join(choices)}." if choices else flag.help
    repeated = flag.type is PATHS or name == "label_column"
    overridable = name not in config.flags_of(DataConfig)  # a second source must not be dropped
    return parsing.Flag(text, False, flag.type is BOOLEAN, repeated, overridable)


FLAGS = {name: _flag(name) for name in config.FLAGS}


def read_config(arguments: Sequence[str]) -> config.Config:
    values = parsing.parse(arguments, __doc__, FLAGS)
    for name in ("unlabeled", "label_column"):  # as for any flag, these beat a flag file's values
        values |= {name: typed} if (typed := parsing.typed_values(arguments, name)) else {}
    plugins.check_named_on_command_line(values, arguments)
    is_finetuning = values.get("finetune") or "finetune" in values.get("preset", "")
    if is_finetuning or plugins.is_plugin(values.get("method")):
        startup.load_tensorflow()  # quietly, before `resolve` looks for a GPU or imports a plugin
    return resolve(**values)


def main(arguments: Sequence[str], serve: bool = True) -> None:
    """Without `serve`, the SavedModel is left out."""
    started, resolved = time.monotonic(), read_config(arguments)
    startup.load_tensorflow()
    from mean_teacher_tf.workflows.train import train

    run = train(resolved, serve=serve, started=started)
    messages.send(Event("done", text=str(run.path)))
