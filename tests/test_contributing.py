"""The examples in docs/contributing.md, added to a copy of the package just as the page says."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, class_folders, read_csv, read_json

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/contributing.md").read_text()


def command(*arguments):
    subprocess.run([sys.executable, "-m", "mean_teacher_tf", *arguments], check=True)


def test_a_format_and_a_backbone_are_each_one_file_and_one_registration():
    for folder in ("mean_teacher_tf", "flags"):
        shutil.copytree(ROOT / folder, folder)
    files = re.findall(r"```python\n# (mean_teacher_tf/\S+)\n(.*?)```", PAGE, re.DOTALL)
    entries = re.findall(r"```diff\n (.*\n)\+(.*\n)```", PAGE)
    assert len(files) == len(entries) == 2
    registry = Path("mean_teacher_tf/recipes/registry.py")
    for (path, code), (context, entry) in zip(files, entries, strict=True):
        Path(path).write_text(code)
        registry.write_text(registry.read_text().replace(context, context + entry))

    rows = [
        {"image": str(path), "label": path.parent.name, "patient": path.stem[-1]}
        for path in class_folders("photos", 6).glob("*/*")
    ]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = shlex.split(re.search(r"mean-teacher (train --dataset=labels.jsonl.*)", PAGE)[1])
    command(*flags, "--validation=3", "--image_size=16", "--steps=5", "--run_dir=run")
    assert read_json("run/result.json")["validation_error"] == 0
    roles = {(Path(row["image"]).stem[-1], row["role"]) for row in read_csv("run/split.csv")}
    assert len(roles) == len(dict(roles)) > 3  # no patient is on both sides

    command("predict", "--run_dir=run", "--images=labels.jsonl", "--output=out.csv")
    assert [row["label"] for row in read_csv("out.csv")] == [row["label"] for row in rows]
