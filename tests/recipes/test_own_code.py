"""A researcher's own method and network, from a module that the command line names."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from mean_teacher_tf import resolve
from tests.helpers import ROOT, last_checkpoint, photo, read_json

PAGE = (ROOT / "docs/contributing.md").read_text()
QUICK = "--image_size=8", "--steps=200", "--precision=float32", "--run_dir=run"


@pytest.fixture(autouse=True)
def example(monkeypatch):
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("example", None)


def test_the_example_trains_and_no_run_directory_has_it_imported(cli, refused):
    command = shlex.split(re.search(r"mean-teacher (train --method=example.*)", PAGE)[1])
    cli(*command, *QUICK, "--replicas=2")
    assert read_json("run/result.json")["test_error"] < 0.4
    assert 0.3 < last_checkpoint("run")["method/usual"] < 1

    with open("example.py", "a") as file:
        file.write("CHANGED = True\n")
    assert "--method is example:SurerThanUsual with source" in refused(*command, *QUICK)

    del sys.modules["example"]
    cli("predict", "--run_dir=run", f"--images={photo(Path('a.png'), 'red', 0)}", "--output=o.csv")
    assert "A flag file names the code" in refused("train", "--flagfile=run/config.flags")
    Path("run/run.json").write_text(
        json.dumps(
            read_json("run/run.json") | {"format_version": 1, "recipe": {"method": "example:X"}}
        )
    )
    assert resolve(run_dir="run").method == "mean_teacher"
    assert "example" not in sys.modules


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--method=nowhere:Mine", "no module nowhere"),
        ("--method=example:Missing", "has no class or function Missing"),
        ("--method=json:JSONDecoder", "must be a subclass"),
        ("--network=copy:copy", "must return a list of layers"),
        ("--method=example.py", "MODULE:NAME"),
    ],
)
def test_code_that_does_not_fit_is_named(flag, words, refused):
    assert words in refused("train", flag, *QUICK)
