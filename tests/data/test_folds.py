"""Cross-validation folds."""

from pathlib import Path

from PIL import Image

from mean_teacher_tf.data import folds
from tests.helpers import class_folders, load


def test_a_burst_of_shots_stays_in_one_fold_and_out_of_its_training():
    class_folders("set", 7)
    Path("pool").mkdir()
    scene = Image.open("set/red/red0.png").resize((400, 300))
    for shake, folder in enumerate(["set/red", "set/red", "pool"], 1):
        scene.crop((2 * shake, shake, 400, 300)).save(f"{folder}/burst{shake}.jpg")
    parts = folds.make(load(dataset="set", unlabeled="pool", image_size=32), 0)

    def burst(examples):
        return sum(
            Path(name).stem in ("red0", "burst1", "burst2", "burst3") for name in examples.names
        )

    assert sorted((burst(part.validation), burst(part.train)) for part in parts) == [(0, 4)] * 4 + [
        (3, 0)
    ]
    scored = [name for part in parts for name in part.validation.names]
    assert len(scored) == len(set(scored)) == 23


def test_a_rare_class_is_scored_unless_all_classes_are_that_rare():
    class_folders("few", 1)
    assert folds.make(load(dataset="few"), 0) == []
    class_folders("few", 3, colours=["red", "green"])
    parts = folds.make(load(dataset="few"), 0)
    assert sum(len(part.validation) for part in parts) == 7
