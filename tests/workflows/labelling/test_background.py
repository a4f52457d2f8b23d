"""The thread behind the page, driven step by step."""

from pathlib import Path

import pytest

from mean_teacher_tf import resolve
from mean_teacher_tf.workflows.labelling.background import Background
from mean_teacher_tf.workflows.labelling.learner import Learner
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
