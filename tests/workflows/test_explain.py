"""Heatmaps and nearest labelled images, for pictures whose class is a pasted patch."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mean_teacher_tf import UserError, load, resolve, train
from tests.helpers import COLOURS

SIDE, PATCH = 48, 12


def pasted(folder, colour, seed):
    """The file, and where its patch lies."""
    random = np.random.default_rng([seed, list(COLOURS).index(colour)])
    greys = Image.fromarray(random.integers(80, 170, (6, 6), np.uint8)).resize((SIDE, SIDE))
    pixels, is_patch = np.array(greys.convert("RGB")), np.zeros((SIDE, SIDE), bool)
    top, left = random.integers(0, SIDE - PATCH, 2)
    is_patch[top : top + PATCH, left : left + PATCH] = True
    pixels[is_patch] = COLOURS[colour]
    Path(folder).mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file := Path(folder, f"{colour}{seed}.png"))
    return file, is_patch


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    """One test image is filed under the wrong class."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("patches")):
        for colour in COLOURS:
            for seed in range(10):
                pasted(f"set/{'train' if seed < 8 else 'test'}/{colour}", colour, seed)
        pasted("set/test/blue", "red", 10)
        flags = {"backbone": str(backbone), "image_size": SIDE, "steps": 10}
        train(resolve(dataset="set", run_dir="run", **flags), serve=False)
    return folder


@pytest.fixture
def classifier(trained, monkeypatch):
    monkeypatch.chdir(trained)
    return load("run")


@pytest.mark.parametrize("colour", COLOURS)
def test_the_heatmap_points_at_the_patch_and_hiding_it_weakens_the_answer(colour, classifier):
    random, drops = np.random.default_rng(0), []
    for seed in range(20, 24):
        file, is_patch = pasted("new", colour, seed)
        (explained,) = classifier.explain(file)
        heat, pixels = explained.heatmap.values, explained.pixels
        hottest = heat > np.quantile(heat, 0.9)
        assert explained.label == colour and hottest[is_patch].mean() > 0.6
        assert [each.label for each in explained.nearest] == [colour] * 3
        elsewhere = np.roll(hottest, random.integers(1, SIDE, 2), (0, 1))
        hidden = [np.where(each[..., None], 125, pixels) for each in (hottest, elsewhere)]
        logits = classifier.model.predict(np.stack([pixels, *hidden])).logits
        scores = logits[:, classifier.classes.index(colour)] - logits.mean(1)
        drops.append(1 - scores[1:] / scores[0])
    by_hottest, by_chance = np.mean(drops, 0)
    assert by_hottest > 0.5 and by_hottest > 2 * by_chance


def test_any_class_can_be_asked_about_and_no_image_is_its_own_neighbour(classifier):
    file, is_patch = pasted("set/train/red", "red", 0)
    (explained,) = classifier.explain(file, "blue")
    assert explained.heatmap.values[is_patch].mean() < 0 and explained.heatmap.probability < 0.5
    assert "red0.png" not in [Path(each.path).name for each in explained.nearest]
    with pytest.raises(UserError, match="pink is not one of the classes"):
        classifier.explain(file, "pink")


def test_the_report_and_the_command_explain(classifier, cli, refused):
    report = Path("run/report.html").read_text()
    assert report.count("with the hottest part hidden") == 1 and "Why red?" in report
    command = "predict", "--run_dir=run", "--output=out.csv", "--explain"
    cli(*command, "--images=set/test/blue")
    page = Path("out.explained.html").read_text()
    assert (page.count("Why blue?"), page.count("Why red?")) == (2, 1)
    for i in range(200):
        shutil.copy("set/test/red/red8.png", f"{i}.png")
    assert "--explain takes up to 200 images" in refused(*command, "--images=.")


def test_without_its_labelled_files_a_run_still_gives_heatmaps(trained):
    shutil.copytree(trained / "run", "moved")
    split = Path("moved/split.csv")
    split.write_text(split.read_text().replace("set/train", "gone"))
    (explained,) = load("moved").explain(np.array(Image.open(pasted("new", "green", 20)[0])))
    assert (explained.label, explained.path, explained.nearest) == ("green", None, [])
