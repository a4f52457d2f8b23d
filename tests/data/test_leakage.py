"""Near-duplicates: nothing is both trained on and scored, and look-alikes stay apart."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from mean_teacher_tf.data.dedup import near_duplicates, perceptual_hash
from tests.helpers import class_folders, load, photo


def shots(scene, count, folder):
    """A burst: the camera moves by a little each time."""
    large = Image.open(photo(Path("scene.png"), "red", [9, scene])).resize((400, 300))
    for shot in range(count):
        path = Path(folder(shot), f"{scene}-{shot}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        large.crop((2 * shot, shot, 380 + 2 * shot, 290 + shot)).save(path)


def scenes(examples):
    return {Path(name).name.partition("-")[0] for name in examples.names}


def test_an_image_saved_again_is_not_both_trained_on_and_scored():
    class_folders("set", 4)
    class_folders("test", 1, start=10)
    Image.open("set/red/red0.png").save("test/red/again.jpg", quality=90)
    Image.open("set/blue/blue0.png").resize((24, 18)).save("test/blue/smaller.png")
    data = load(dataset="set", test="test", image_size=32)
    assert (len(data.train), len(data.test)) == (10, 5)
    reasons = {Path(each.path).name: each.reason for each in data.problems}
    assert reasons.keys() == {"red0.png", "blue0.png"} and "smaller.png" in reasons["blue0.png"]


@pytest.mark.parametrize("seed", range(3))
def test_no_source_brings_a_validation_scene_into_training(seed):
    for scene in range(12):
        roots = ["set", "set", "more", "pool"] + ["set"] * 5
        shots(scene, 9 if scene == 0 else 4, lambda shot: f"{roots[shot]}/{scene % 2}")  # noqa: B023
    flags = {"extra_labels": ["more"], "unlabeled": "pool", "image_size": 32, "seed": seed}
    data = load(dataset="set", validation=8, **flags)
    assert len(data.validation) == 8 and np.bincount(data.validation.labels).min() >= 3
    assert not scenes(data.train) & scenes(data.validation)
    assert len(scenes(data.train) | scenes(data.validation)) == 12


def test_digits_look_alike_without_being_bursts():
    digits = load_digits()
    for i, (pixels, label) in enumerate(zip(digits.images[:400], digits.target, strict=False)):
        Path(f"set/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * pixels).astype(np.uint8)).save(f"set/{label}/{i}.png")
    data = load(dataset="set", validation=80, image_size=32)
    assert set(np.bincount(data.validation.labels)) == {8}
    assert len(data.train) > 310 and len(set(data.train.group_ids)) > 0.93 * len(data.train)


def test_a_burst_may_be_longer_than_the_neighbours_that_are_looked_at():
    random = np.random.default_rng(0)
    scene = np.repeat(range(8), 40)
    vectors = random.normal(0, 30, (8, perceptual_hash.SIZE))[scene]
    shaken = (vectors + random.normal(0, 11, vectors.shape)).clip(-127, 127).astype(np.int8)
    found = near_duplicates.groups(shaken, np.arange(320), scene % 2)
    assert len(set(found)) == len(set(zip(found, scene, strict=True))) == 8


def test_a_fixed_camera_gives_no_bursts():
    random = np.random.default_rng(0)
    board = np.asarray(Image.fromarray(random.integers(0, 256, (8, 8), np.uint8)).resize((64, 64)))
    images = np.repeat(board[None, ..., None], 20, axis=0)
    images[np.arange(20), np.arange(20), 9] ^= 64  # one small flaw each
    images = np.concatenate([images, images[:1]])  # and one is saved again
    found = near_duplicates.groups(perceptual_hash.of(images), np.arange(21), np.arange(21) % 2)
    assert len(set(found)) == 20 and found[0] == found[20]


def test_a_large_set_is_searched_in_parts_that_miss_next_to_nothing():
    random = np.random.default_rng(0)
    originals = random.integers(-100, 100, (3000, perceptual_hash.SIZE))
    both = np.vstack([originals, originals + random.integers(-15, 15, originals.shape)])
    assert max(map(len, near_duplicates._parts(both.astype(np.int8)))) <= near_duplicates.PART_SIZE
    found = near_duplicates.groups(both.astype(np.int8), np.arange(6000), np.full(6000, -1))
    assert len(set(found[:3000])) == 3000 and (found[:3000] == found[3000:]).mean() > 0.998


def test_what_suggest_chose_is_never_held_out():
    class_folders("set", 4)
    rows = [
        f"{path},{path.parent.name},{'random' if path.stem[-1] in '01' else 'suggested'}"
        for path in Path("set").glob("*/*")
    ]
    Path("t.csv").write_text("\n".join(["path,label,picked", *rows]))
    for flags in ({"dataset": "t.csv", "validation": 5}, {"dataset": "set", "test": "t.csv"}):
        (held,) = load(**flags).held_out.values()
        assert {name[-5] for name in held.names} == {"0", "1"}
