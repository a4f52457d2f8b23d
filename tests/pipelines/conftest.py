import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from mean_teacher_tf import resolve


@pytest.fixture(scope="package")
def digit_photos(tmp_path_factory):
    """Real handwriting as files: two labels a class, a pool and a test set."""
    root, digits = tmp_path_factory.mktemp("digits"), load_digits()
    for label in range(10):
        images = np.random.default_rng(0).permutation(digits.images[digits.target == label])
        for number, pixels in enumerate(images[:90]):
            role = "labeled" if number < 2 else "test" if number % 3 == 0 else "pool"
            path = root / role / str(label) / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((15 * pixels).astype(np.uint8)).save(path)
    return {"dataset": root / "labeled", "unlabeled": root / "pool", "test": root / "test"}


@pytest.fixture
def recipe(transformer):
    return lambda **flags: resolve(
        backbone=str(transformer), image_size=16, precision="float32", **flags
    )


@pytest.fixture
def hard(recipe, digit_photos):
    return lambda **flags: recipe(**digit_photos | flags)
