"""Label images in your browser, while a model learns from you and picks what to show next.

mean-teacher label --images=photos --output=labels.csv

Every label goes straight into the table, so stop with Ctrl-C at any time. The same command carries
on. Your images are only ever read.
"""

import os
import signal
import sys
import webbrowser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mean_teacher_tf.base import messages, signals
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import reading_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data.labels import multilabel
from mean_teacher_tf.data.problems import warn_of
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.tables import detect_task
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.recipes.flagfiles import as_arguments
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.workflows.configure import resolve
from mean_teacher_tf.workflows.labelling import server
from mean_teacher_tf.workflows.labelling.annotation_store import AnnotationStore
from mean_teacher_tf.workflows.labelling.annotations import FORMATS
from mean_teacher_tf.workflows.labelling.background import Background
from mean_teacher_tf.workflows.labelling.final_run import FinalRun
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.session import SAMPLE_SIZE, Session

if TYPE_CHECKING:
    from mean_teacher_tf.workflows.labelling.learner import Learner

FLAGS = {
    "images": Flag("The images to label, as a tree or a table of paths.", required=True),
    "output": Flag("The CSV file that keeps the labels. It may exist.", required=True),
    "start_from": Flag("Class folders or a table, whose labels are copied into the output."),
    "task": Flag("With multilabel, an image gets any number of tags. Default: as the table has."),
    "port": Flag("The port to listen on. Default: any free one."),
    "browser": Flag("Open the page in a browser. Default: when run in a terminal.", switch=True),
    "backbone": Flag("A keras-hub preset or its folder, as for train."),
    "image_size": Flag("The side in pixels, as for train."),
    **{name: flag for name, flag in reading_flags.FOR_LABELS.items() if name != "masks"},
}
SECONDS_TO_STOP = 3.0


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    port = given.get("port", "0")
    if not port.isdecimal() or int(port) > 65535:
        raise UserError(f"--port={port} must be a whole number up to 65535.")
    own = {name: given[name] for name in ("backbone", "image_size") if name in given}
    source = existing("images", given["images"])
    # The flags that choose columns are for the table that is read, not for the page's own.
    earlier = existing("start_from", given["start_from"]) if "start_from" in given else None
    options = reading_flags.options(given, earlier or source)
    task = _task(given, options)
    config = resolve(dataset=source, task=task, **own)
    session = _open_session(given, source, task, options)
    table = os.path.join(".", os.path.expanduser(given["output"]))
    flags = {"dataset": table, "unlabeled": given["images"]} | own
    final = FinalRun(as_arguments(flags), session.notes, task)

    def make_learner() -> Learner:
        startup.load_tensorflow()
        from mean_teacher_tf.workflows.labelling.learner import Learner

        return Learner(config, session.images.shuffled[:SAMPLE_SIZE])

    http, address = server.listen(session, final, int(port))
    messages.say("Page", "open this address, and press Ctrl-C here when you have finished")
    print(address, flush=True)
    background = Background(session, make_learner)
    background.start()
    if given.get("browser", sys.stdout.isatty() and _has_display()):
        webbrowser.open(address)
    with signals.sent_to(signal.default_int_handler):
        http.serve_forever()  # it returns at Ctrl-C
    final.stop()
    background.stop(SECONDS_TO_STOP)
    with session.store.locked():  # no write is under way
        messages.say("Labels", f"{session.state()['labeled']:,} are in {given['output']}")
        if background.is_alive():  # TensorFlow cannot be interrupted, and crashes a normal exit
            os._exit(0)


def _task(given: Mapping[str, Any], options: DataConfig) -> str:
    task = given.get("task", "auto")
    if task not in ("auto", *FORMATS):
        raise UserError(f"--task={task} must be auto, classification or multilabel.")
    if task != "auto":
        return task
    named = (Path(given[name]).expanduser() for name in ("output", "start_from") if name in given)
    files = [file for file in named if file.is_file() and file.stat().st_size]
    if (
        files and (table := Table(files[0], options)).column(["revision"]) is not None
    ):  # the page's own
        return "classification" if table.column(["tags"]) is None else "multilabel"
    return detect_task.of(Table(file, options) for file in files)


def _open_session(
    given: Mapping[str, Any], source: Path, task: str, options: DataConfig
) -> Session:
    output = Path(given["output"]).expanduser()
    if output.suffix.lower() != ".csv":
        advice = " To carry on from it, give it as --start_from." if output.exists() else ""
        raise UserError(f"--output={output} must end in .csv.{advice}")
    loader = RecordLoader(task, search_folders=[source] if source.is_dir() else [], options=options)
    images = Images(source, loader.images(source, "images"))
    session = Session(AnnotationStore(output, images, FORMATS[task]), images)
    if "start_from" in given:
        earlier = loader.labeled(existing("start_from", given["start_from"]), "start_from")
        tags = multilabel.names_in(earlier)
        session.adopt(
            {images.as_listed(r.path): FORMATS[task].annotation(r, tags) for r in earlier}
        )
    if restored := session.store.restored:
        messages.warn(f"{output} had lost {restored:,} labels to an older copy. They are back.")
    warn_of(loader.problems)
    state = session.state()
    messages.say("Images", f"{state['total']:,}, of which {state['labeled']:,} have a label")
    return session


def _has_display() -> bool:
    """Without one, Linux would open a text browser in this terminal."""
    return sys.platform != "linux" or bool(os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"))
