"""ONNX and LiteRT: every network in its real runtime, and the examples in a fresh process."""

import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose
from PIL import Image

from export import preprocessing
from mean_teacher_tf import UserError, load, resolve, tasks, train
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.exporting import manifest, portable, versions
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.networks.standardize import STANDARDIZERS
from mean_teacher_tf.recipes.registry import NETWORKS
from mean_teacher_tf.tasks.classification import Classification
from mean_teacher_tf.workflows import export
from tests.exporting.test_saved_model import FORMS
from tests.helpers import as_inference_model, class_folders, read_csv, read_json
from tests.serving import assert_an_old_server_can_run

# Runs a script as if none of these packages were installed.
WITHOUT_TENSORFLOW = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "mean_teacher_tf"]))
sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def finished(transformer, tmp_path_factory):
    """A run on photos, whose backbone is gone, and a folder of new photos."""
    root = tmp_path_factory.mktemp("finished")
    backbone = shutil.copytree(transformer, root / "backbone")
    flags = {"backbone": str(backbone), "image_size": 16, "steps": 5, "precision": "float32"}
    folders = {"dataset": class_folders(root / "set", 4), "run_dir": str(root / "run")}
    config = resolve(unlabeled=class_folders(root / "pool", 4, start=10), **folders, **flags)
    run = train(config, serve=False)
    shutil.rmtree(backbone)
    new = class_folders(root / "new", 1, start=50)
    Image.new("RGB", (900, 700), "black").save(new / "black.jpg")
    Image.open(new / "red/red50.png").resize((900, 700)).save(new / "large.jpg")
    return run, new


@pytest.mark.parametrize(("kind", "flags"), [("onnx", ["--quantize"]), ("litert", [])])
def test_an_example_classifies_files_without_tensorflow(kind, flags, finished, cli):
    run, new = finished
    output = cli("export", f"--run_dir={run.path}", "--export_dir=out", f"--format={kind}", *flags)
    assert "agreement with the teacher is 100.0% on " in output and "ms an image" in output
    assert read_json("out/1/manifest.json")["classes"] == ["blue", "green", "red"]
    if flags:  # the backbone's 82,000 weights would take 330 kB in float32
        assert Path("out/1/model.onnx").stat().st_size < 200_000
    expected = load(run).predict(new)
    script = f"out/1/classify_{kind}.py"
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, script, "out/1"]
    lines = subprocess.check_output([*command, *(each.path for each in expected)], text=True)
    for line, each in zip(lines.splitlines(), expected, strict=True):
        _, label, confidence, remark = line.split("\t")
        assert (label, bool(remark)) == (each.label, each.unfamiliar)
        assert float(confidence) == pytest.approx(each.confidence, abs=0.03 if flags else 1e-3)
    assert expected[0].unfamiliar


def test_outputs_come_in_the_documented_order(finished, cli):
    for kind in ("onnx", "litert"):
        cli("export", f"--run_dir={finished[0].path}", f"--export_dir={kind}", f"--format={kind}")
    interpreter = Interpreter("litert/1/model.tflite")
    assert [each["dtype"] for each in interpreter.get_output_details()] == [np.float32, np.bool_]
    outputs = onnxruntime.InferenceSession("onnx/1/model.onnx").get_outputs()
    assert [each.name for each in outputs] == ["probabilities", "unfamiliar"]


@pytest.mark.parametrize("shape", [(100,), (4, 30, 30)])
def test_a_rare_class_that_an_export_has_lost_is_named(shape):
    labels = (np.arange(np.prod(shape)) % 20 == 0).reshape(shape).astype(int)
    task, expected = Classification(["common", "rare", "absent"]), np.eye(3)[labels]
    assert export.lost_classes(task, expected, np.eye(3)[0 * labels]) == ["rare"]
    labels.flat[0] = 0  # one miss proves nothing
    assert export.lost_classes(task, expected, np.eye(3)[labels]) == []


def test_a_rare_tag_that_an_export_has_lost_is_named():
    expected = np.stack([np.arange(100) % 2, np.arange(100) < 5], axis=1).astype(float)
    task = tasks.from_description({"task": "multilabel", "classes": ["common", "rare"]})
    assert export.lost_classes(task, expected, expected * [1, 0]) == ["rare"]


def test_what_a_killed_export_left_is_cleared_but_not_what_another_is_writing():
    Path("out/.partial-killed").mkdir(parents=True)

    def write(partial):
        (partial / "model").touch()
        versions.publish(Path("out"), lambda inner: None)

    versions.publish(Path("out"), write)
    assert sorted(map(str, Path("out").rglob("*"))) == ["out/1", "out/2", "out/2/model"]


def test_an_export_that_disagrees_is_not_published(finished, refused, monkeypatch):
    command = "export", f"--run_dir={finished[0].path}", "--export_dir=out"
    assert "--quantize needs" in refused(*command, "--quantize")
    monkeypatch.setattr(
        portable.Onnx, "write", lambda self, teacher, task, file, quantize: file.touch()
    )
    assert "cannot hold this model" in refused(*command, "--format=onnx")
    monkeypatch.setattr(
        portable.Onnx, "runner", lambda *_: lambda x: (np.eye(3)[[0] * len(x)], np.zeros(len(x)))
    )
    assert "Nothing is published" in refused(*command, "--format=onnx")
    assert not list(Path("out").iterdir())


def test_python_takes_any_kind_of_image_and_equals_the_command(finished, cli):
    run, new = finished
    cli("predict", f"--run_dir={run.path}", f"--images={new}", "--output=p.csv")
    classifier = load(run.path)
    found = classifier.predict(new)
    assert [(each.label, round(each.confidence, 5)) for each in found] == [
        (row["label"], pytest.approx(float(row["confidence"]), abs=2e-5))
        for row in read_csv("p.csv")
    ]
    for path, tolerance in ((new / "red/red50.png", 1e-5), (new / "large.jpg", 0.02)):
        pixels = np.asarray(Image.open(path))
        forms = [
            path,
            path.read_bytes(),
            Image.open(path),
            Image.fromarray(pixels),
            pixels,
            pixels[None],
        ]
        rows = [each.probabilities for each in classifier.predict(forms)]
        assert_allclose(rows[:3], [rows[0]] * 3, atol=1e-5)
        assert_allclose(rows, [rows[0]] * 6, atol=tolerance)
    assert classifier.predict([]) == [] and len(classifier.predict(pixels[..., 0])) == 1
    for bad, words in ((pixels / 255, "must be uint8"), (pixels.T, "no image"), ("x.png", "x.png")):
        with pytest.raises(UserError, match=words):
            classifier.predict(bad)


def test_a_finished_run_needs_no_backbone_and_its_baseline_stores_none(finished, cli):
    run, new = finished
    assert run.verdict()["verdict"] == "can't tell"
    assert run.baseline.teacher_file.stat().st_size < run.teacher_file.stat().st_size - 300_000
    assert load(run, "labels_only").predict(new / "large.jpg")[0].label == "red"
    cli("suggest", f"--run_dir={run.path}", f"--images={new}", "--count=3", "--output=next.csv")
    assert len(read_csv("next.csv")) == 3


@pytest.mark.parametrize(
    "frame", [((16, 16, 3), "stretch", 16), ((16, 16, 1), "crop", 12), ((16, 16, 3), "inset", 16)]
)
def test_the_examples_see_the_pixels_that_training_saw(frame):
    frame = Preprocessing(*frame)
    settings = manifest.describe("classification", [], frame, {}, None)["preprocessing"]
    for name, (image, options, _) in FORMS.items():
        if name.lower().endswith((".jpg", ".jpeg", ".png", ".webp")):
            image.save(name, **options)
            assert (preprocessing.pixels(name, settings) == decode.read(name, frame)).all(), name


@pytest.mark.slow
def test_every_network_and_standardiser_converts(three_blocks, backbone, transformer):
    """They stand side by side in one model, since converting has a large fixed cost."""
    random, shape = np.random.default_rng(0), (16, 16, 3)
    specs = [(name, "") for name, entry in NETWORKS.items() if entry.per_pixel == (False,)]
    specs += [("pretrained", str(backbone)), ("pretrained", str(transformer))]
    pixels, branches = keras.Input(shape, dtype="uint8"), []
    for i, (name, source) in enumerate(specs):
        encoder = [load_backbone(BackboneSpec(source, 16, mixed=False))] if source else []
        spec = NetworkSpec(shape, 3, width=4, dual_head=not i)
        network = build_network(name, spec, encoder + NETWORKS[name].load()(spec))
        network.name = f"network{i}"
        standardize = list(STANDARDIZERS.values())[i % 4]()
        branches.append(network(pixels if source else standardize(pixels)))
        for weight in [*standardize.weights, *network.weights]:
            if not weight.numpy().any():
                weight.assign(random.normal(0, 0.03, weight.shape))
    logits = keras.Model(pixels, keras.layers.Concatenate()(branches))
    teacher = as_inference_model(shape, logits)
    images = random.integers(0, 256, (3, *shape), np.uint8)
    expected = teacher.predict(images).probabilities
    assert np.ptp(expected, axis=0).min() > 0
    assert_an_old_server_can_run(teacher.traced.get_concrete_function().graph.as_graph_def())
    for form in portable.FORMATS.values():
        form.write(teacher, Classification([]), Path(form.file_name), quantize=False)
        found, _ = form.runner(Path(form.file_name))(images)
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4, err_msg=form.name)
