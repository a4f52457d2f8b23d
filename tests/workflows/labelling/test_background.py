"""The thread behind the page, driven step by step."""

import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save

from mean_teacher_tf import resolve
from mean_teacher_tf.backbones import partial_weights
from mean_teacher_tf.workflows.labelling.background import Background
from mean_teacher_tf.workflows.labelling.learner import Learner
from mean_teacher_tf.workflows.labelling.upgrade import Upgrade
from tests.backbones.test_siglip import make_siglip
from tests.helpers import class_folders
from tests.workflows.labelling.test_server import Page


@pytest.mark.slow
@pytest.mark.parametrize("is_at_hand", [True, False])
def test_the_first_backbone_guesses_until_the_others_have_caught_up(is_at_hand, transformer):
    class_folders("photos", 8)
    make_siglip("siglip") if is_at_hand else Path("siglip").mkdir()
    page = Page()
    for colour in ("red", "green", "blue"):
        page.label(f"{colour}0", colour)
    config = resolve(dataset="photos", backbone=f"{transformer},siglip", image_size=16, steps=5)
    background = Background(page.session, lambda: Learner(config, []))

    def work_until_idle():
        while background._work():
            pass
        return background.learner.config.model.backbone, page.session.suggestions

    assert background._work() and len(page.session.suggestions.guesses) == 24
    assert background.learner.config.model.backbone == str(transformer)
    upgrade, first = background.upgrade, page.session.suggestions
    while upgrade.ident is None:
        background._work()
    upgrade.join()
    backbone, last = work_until_idle()
    assert backbone == (config.model.backbone if is_at_hand else str(transformer))
    assert (last.guesses != first.guesses) == is_at_hand and len(last.guesses) == 24


def test_a_download_in_the_background_says_its_size_and_shows_no_bar(capsys):
    file = io.BytesIO(save({"image.kernel": np.zeros(500_000, np.float32)}))
    Upgrade(SimpleNamespace(download=lambda: partial_weights.read(file, "image.", "siglip"))).run()
    output = capsys.readouterr()
    (line,) = (output.out + output.err).splitlines()
    assert line.endswith("siglip: 2 MB to download, once")
