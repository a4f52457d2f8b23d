"""One registry entry is all that a new method or network needs."""

import re
from pathlib import Path

from mean_teacher_tf import resolve, train
from mean_teacher_tf.recipes import registry
from tests.helpers import ROOT, last_checkpoint


def test_the_example_for_contributors(monkeypatch):
    page = (ROOT / "docs/contributing.md").read_text()
    module, entries = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    Path("example.py").write_text(module)
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        exec(entries, dict(vars(registry)))
        flags = {"image_size": 8, "steps": 200, "replicas": 2, "precision": "float32"}
        run = train(resolve(method="surer", network="perceptron", **flags), save=False)
    finally:
        del registry.METHODS["surer"], registry.NETWORKS["perceptron"]
    assert run.result()["test_error"] < 0.4
    assert 0.3 < last_checkpoint(run.path)["method/usual"] < 1
