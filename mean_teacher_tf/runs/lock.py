"""Taking a run directory for training: only one process, and only the run that it belongs to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import filelock
import numpy as np

from mean_teacher_tf import __version__
from mean_teacher_tf.base import archives, atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.flagfiles import as_flagfile
from mean_teacher_tf.runs import identity
from mean_teacher_tf.runs.directory import FORMAT_VERSION, Run
from mean_teacher_tf.runs.migrations.files import with_backbone_identity


@contextmanager
def locked(run: Run, config: Config, data: Splits) -> Iterator[None]:
    """Hold the directory for this process, once it is known to be new or this run's own."""
    started = run.started
    run.path.mkdir(parents=True, exist_ok=True)
    if not started and any(not name.startswith(".") for name in os.listdir(run.path)):
        raise UserError(f"--run_dir={run.path} holds other files. Name a new folder.")
    lock = filelock.FileLock(run.path / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another process is training in {run.path}.") from None
    try:
        check_same(run, config, data)
        if not run.started:
            run.write("run.json", {"release": __version__} | identity.describe(config, data))
        elif run.description()["format_version"] != FORMAT_VERSION:
            run.write("run.json", with_backbone_identity(run.description(), config.model.backbone))
        for folder in (run.path, run.checkpoints, run.export):
            atomic.clear_partials(folder)
        _record_inputs(run, config, data)
        yield
    finally:
        lock.release()


def check_same(run: Run, config: Config, data: Splits) -> None:
    """Refuse a directory that holds a different run."""
    if not run.started:
        return
    stored = with_backbone_identity(run.description(), config.model.backbone)
    if differences := identity.differences(stored, identity.describe(config, data)):
        advice = "Move it, or name another --run_dir."
        raise UserError(f"{run.path} holds another run: {'; '.join(differences)}. {advice}")


def _record_inputs(run: Run, config: Config, data: Splits) -> None:
    """These files are rewritten at every start, since the data may have moved."""
    atomic.write_text(run.path / "config.flags", as_flagfile(config))
    labeled, unlabeled = data.train.take(data.train.labeled), data.train.take(~data.train.labeled)
    rows = (
        (name, role, data.label_store.name(label))
        for role, examples in (("labeled", labeled), ("validation", data.validation))
        for name, label in zip(examples.names, examples.labels, strict=True)
    )
    table_io.write(run.path / "split.csv", ("image", "role", "label"), rows, for_excel=False)
    digests = {
        "labeled": labeled.digests,
        "unlabeled": unlabeled.digests,
        "held_out": np.concatenate([data.validation.digests, data.test.digests]),
    }
    has_files = config.data.from_files or config.data.unlabeled or config.data.extra_labels
    if has_files and not config.data.by_listing:
        digests["labels"] = labeled.strata
        digests["signatures"] = (labeled + unlabeled).perceptual_hashes[:]
    archives.save(run.path / "digests.npz", digests)
    if data.problems:
        table_io.write_problems(run.path / "problems.csv", data.problems)
    else:
        (run.path / "problems.csv").unlink(missing_ok=True)
