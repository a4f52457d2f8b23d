"""Runs made by release 0.2.0, which stand for users' own. See tests/stored/README.md."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.published import digits
from mean_teacher_tf.runs.directory import Run
from tests.helpers import ROOT, importing_the_checkout, photo, read_csv, read_json
from tests.serving import Server

pytestmark = pytest.mark.slow

FROZEN = "--dataset=photos/labeled --labels=6 --unlabeled=photos/rest --test=photos/test"


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(ROOT / "tests/stored", ".", dirs_exist_ok=True)
    for file in Path().glob("*/config.flags"):
        file.write_text(file.read_text().replace("/stored", str(Path.cwd())))


def test_a_teacher_loads_in_plain_keras_and_its_result_is_rebuilt(cli):
    stored = read_json("format1/result.json")
    Path("format1/result.json").unlink()
    np.save("images.npy", digits.read(8).test.images[:])
    program = (
        "import mean_teacher_tf, keras, numpy as np;"
        "np.save('answer', keras.saving.load_model('format1/teacher.keras')(np.load('images.npy')))"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env=importing_the_checkout())
    assert_allclose(np.load("answer.npy"), np.load("format1/predictions.npz")["test"], atol=1e-4)
    assert "from step 100" in cli("train", "--flagfile=format1/config.flags", "--run_dir=format1")
    result = read_json("format1/result.json")
    assert result["test_error"] == pytest.approx(stored["test_error"], abs=0.003)


@pytest.mark.parametrize("run", ["interrupted", "ensembling"])
def test_an_interrupted_run_ends_as_it_would_have(run, cli):
    split = read_csv(f"{run}/split.csv")
    command = "train", f"--flagfile={run}/config.flags", f"--run_dir={run}"
    output = cli(*command)
    assert "from step 40" in output and "keeps its recipe" in output
    assert read_csv(f"{run}/split.csv") == split
    predictions = np.load(f"{run}/predictions.npz")["test"][:100]
    assert_allclose(predictions, np.load(f"expected/{run}.npz")["test"], atol=2e-3)
    assert "already finished" in cli(*command)


def test_a_frozen_run_predicts_evaluates_and_exports(cli):
    shutil.rmtree("backbone")
    output = cli("predict", "--run_dir=frozen", "--images=photos/test", "--output=expected/now.csv")
    assert "uncalibrated" in output and "flags none as unfamiliar" in output
    now, then = read_csv("expected/now.csv"), read_csv("expected/frozen.csv")
    assert [row["label"] for row in now] == [row["label"] for row in then]
    confidences = [float(row["confidence"]) for row in then]
    assert_allclose([float(row["confidence"]) for row in now], confidences, atol=1e-4)
    for run in ("frozen", "frozen-labels-only"):
        assert "on 6 images: 0.00%" in cli("evaluate", f"--run_dir={run}", "--test=photos/test")
    baseline = "evaluate", "--run_dir=frozen", "--model=labels_only", "--test=photos/test"
    assert "the labels-only model" in cli(*baseline)
    cli("export", "--run_dir=frozen", "--export_dir=models")
    files = [Path("expected", row["path"]).read_bytes() for row in then]
    served = Server("models/1").run(image_bytes=files)["probabilities"]
    assert_allclose(served.max(1), confidences, atol=0.01)
    assert read_json("frozen/run.json")["format_version"] == 1  # using a run does not change it


def test_an_earlier_runs_flagfile_still_gives_its_recipe():
    config = read_config(["--flagfile=frozen/config.flags"])
    assert config == Run(Path("frozen")).config()
    assert (config.data.framing, config.model.features) == ("crop", "final")


def test_a_frozen_run_resumes_by_its_first_command_and_keeps_its_baseline(cli, refused):
    expected = np.load("frozen/predictions.npz")["test"]
    baseline = Path("frozen-labels-only/teacher.keras").read_bytes()
    shutil.rmtree("frozen/export")
    for name in ("result.json", "teacher.keras", "checkpoints/step-0000000040.npz"):
        Path("frozen", name).unlink()
    photo(Path("photos/rest/unread-then.ppm"), "red", 0)
    photo(Path("photos/labeled/.22/unseen-then.png"), "red", 1)
    command = "train", *FROZEN.split(), "--backbone=backbone", "--run_dir=frozen"
    assert "--seed is 0 there and 1 here" in refused(*command, "--seed=1")
    output = cli(*command, "--image_size=8", "--steps=40", "--precision=float32")
    assert "from step 20" in output and "1 images and 0 labels that this run did not" in output
    assert_allclose(np.load("frozen/predictions.npz")["test"], expected, atol=1e-4)
    assert Path("frozen-labels-only/teacher.keras").read_bytes() == baseline
    cli("suggest", "--run_dir=frozen", "--count=12", "--output=next.csv")
    labeled = {Path(row["image"]).name for row in read_csv("frozen/split.csv")}
    assert not labeled & {Path(row["path"]).name for row in read_csv("next.csv")}
