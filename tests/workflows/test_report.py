"""The page of scores and images."""

from pathlib import Path

import numpy as np
from PIL import Image

from mean_teacher_tf.data.problems import Problem
from mean_teacher_tf.reporting import html
from mean_teacher_tf.reporting.content import Page
from mean_teacher_tf.tasks.classification import Classification
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.tasks.interface import SuspectLabel
from mean_teacher_tf.workflows import report


def test_a_thousand_classes_stay_one_small_file_of_text_and_images():
    random, path = np.random.default_rng(0), "<b>.png"
    Image.fromarray(random.integers(0, 256, (112, 112, 3), np.uint8)).save(path)  # it packs badly
    classes = [f"<b>{i}" for i in range(1000)]
    probabilities = np.eye(1000, dtype=np.float32)[np.arange(2000) % 40]
    reporter = Classification(classes).reporter
    sections = [
        *reporter.sections(ClassScores(probabilities, np.arange(2000) % 200, names=[path] * 2000)),
        report.suspects([SuspectLabel(path, classes[0], classes[1], 0.9)] * 500),
        report.unlabeled(reporter, [path] * 2000, probabilities),
        report.unfamiliar(["gone.png", *[path] * 500]),
        report.problems([Problem(path, "skipped", "<b>")] * 100_000),
    ]
    html.write(Path("report.html"), Page("Title", ["<b>"], sections))
    page = Path("report.html").read_text()
    assert len(page) < 10_000_000 and "<b>" not in page
    assert page.count("<h2>") == 7 and page.count("data:image/jpeg") == 48 + 32 + 320 + 31
    assert "&lt;b&gt;40 taken for &lt;b&gt;0 (10)" in page
