"""Real processes, stopped in every way, against a run that never stopped."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import helpers
from tests.helpers import (
    TINY,
    assert_same_state,
    events,
    last_checkpoint,
    start_training,
)

FLAGS = (*TINY, "--steps=300", "--checkpoint_every=40", "--log_every=10", "--replicas=2")

# Dies without warning as soon as the named function has returned for the nth time.
KILLED_AFTER = """
import importlib, itertools, os, sys
from mean_teacher_tf.commands import main
module, name, nth, *flags = sys.argv[1:]
module, calls = importlib.import_module(module), itertools.count(1)
original = getattr(module, name)
def fatal(*args, **kwargs):
    original(*args, **kwargs)
    if next(calls) == int(nth):
        os.kill(os.getpid(), 9)
setattr(module, name, fatal)
main(["train", *flags])
"""


@pytest.fixture
def unfinished(reference):
    """The reference run, as if it had been killed just after its last checkpoint."""
    shutil.copytree(
        reference, "run", ignore=shutil.ignore_patterns("result.json", "export", "*.keras")
    )
    return sorted(Path("run/checkpoints").iterdir())


def newest_step():
    return max((int(file.stem[5:]) for file in Path("run/checkpoints").glob("step-*")), default=0)


def wait_for_step(step, process):
    while newest_step() < step:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def killed_after(*where):
    command = [sys.executable, "-c", KILLED_AFTER, *where, *FLAGS, "--run_dir=run"]
    assert subprocess.run(command, env=helpers.importing_the_checkout()).returncode == -9


def test_signals_and_kills_change_nothing(reference, cli, refused):
    for number in (signal.SIGTERM, signal.SIGINT):
        process = start_training(*FLAGS, "--run_dir=run")
        wait_for_step(newest_step() + 1, process)
        process.send_signal(signal.SIGSTOP)
        assert "Another process" in refused("train", *FLAGS, "--run_dir=run")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        output = process.communicate()[0]
        assert process.returncode == 128 + number, output
        assert f"saved at step {newest_step()}." in output and "Traceback" not in output

    before = newest_step()
    killed_after("numpy", "savez", "3")  # after digests.npz and one checkpoint, inside the next
    assert newest_step() == (before // 40 + 1) * 40
    assert len(list(Path("run/checkpoints").glob(".partial*"))) == 1
    killed_after("mean_teacher_tf.exporting.saved_model", "_write_saved_model", "1")
    assert not Path("run/export/1").exists() and not Path("run/result.json").exists()

    assert "from step 300" in cli("train", *FLAGS, "--run_dir=run")
    assert_same_state(reference, "run")
    assert not list(Path("run").rglob(".partial*")) and Path("run/export/1/saved_model.pb").exists()
    for who, tag in (("train", "loss/total"), ("teacher", "error/test")):
        ours, theirs = (events(Path(run, "tensorboard", who))[tag] for run in ("run", reference))
        assert [step for step, _ in ours] == [step for step, _ in theirs]


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(reference, unfinished, cli, damage):
    content = bytearray(unfinished[-1].read_bytes())
    content[content.index(last_checkpoint("run")["student/conv1a/kernel"].tobytes())] ^= 1
    unfinished[-1].write_bytes(content[:5000] if damage == "cut" else content)
    output = cli("train", *FLAGS, "--run_dir=run")
    assert f"{unfinished[-1]} is damaged" in output and "from step 280" in output
    assert_same_state(reference, "run")


def test_with_no_usable_checkpoint_it_stops(unfinished, refused):
    for file in unfinished:
        file.write_bytes(b"")
    assert "No checkpoint" in refused("train", *FLAGS, "--run_dir=run")
    assert sorted(Path("run/checkpoints").iterdir()) == unfinished
    assert events("run/tensorboard/train")["loss/total"][-1][0] == 300


def test_a_run_resumes_on_another_number_of_replicas(reference, unfinished, cli):
    unfinished[-1].unlink()
    assert "from step 280" in cli("train", *FLAGS, "--replicas=4", "--run_dir=run")
    ours, theirs = (json.loads(Path(run, "result.json").read_text()) for run in ("run", reference))
    assert ours["hardware"]["replicas"] == 4
    assert ours["test_error"] == pytest.approx(theirs["test_error"], abs=0.05)


def test_a_full_disk_leaves_the_last_checkpoint_whole(unfinished):
    unfinished.pop().unlink()
    shutil.rmtree("run/tensorboard")
    before = unfinished[0].read_bytes()
    limit = len(before) - 100

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start_training(*FLAGS, "--run_dir=run", preexec_fn=limit_files)
    output = process.communicate()[0]
    assert process.returncode == 1 and "Traceback" not in output, output
    assert "Free some disk space" in output.splitlines()[-1]
    assert [file.read_bytes() for file in Path("run/checkpoints").iterdir()] == [before]


def test_another_run_is_refused_and_nothing_is_touched(unfinished, refused):
    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}

    before = contents()
    line = refused("train", *FLAGS, "--run_dir=run", "--noise=0.1", "--seed=1")
    assert "--noise is 0.3 there and 0.1 here" in line and "training labels" in line
    assert "holds other files" in refused("train", *FLAGS, "--run_dir=run/checkpoints")
    assert contents() == before
    Path("run/run.json").write_text('{"format_version": 99}')
    assert "format_version 99" in refused("train", *FLAGS, "--run_dir=run")
    assert "format_version 99" in refused("export", "--run_dir=run", "--export_dir=models")


@pytest.mark.slow
def test_the_default_directory_follows_the_recipe_and_the_content_only(cli):
    helpers.class_folders("here", 2)
    flags = "train", *TINY, "--preset=small", "--steps=1", "--noverdict"
    cli(*flags, "--dataset=here")
    shutil.move("here", "there")
    moved = cli(*flags, "--dataset=there", "--replicas=2", "--checkpoint_every=9")
    assert "already finished" in moved
    helpers.photo(Path("there/red/new.png"), "red", 9)
    cli(*flags, "--dataset=there")
    assert len(list(Path("runs").iterdir())) == 2
