"""A researcher's own method and network, from a module that the command line names."""

import json
import re
import shlex
import sys
from pathlib import Path

import keras
import pytest

from mean_teacher_tf import load, resolve, train
from mean_teacher_tf.workflows.sweep import runner
from tests.helpers import ROOT, TINY, assert_same_state, last_checkpoint, photo, read_csv, read_json

PAGE = (ROOT / "docs/contributing.md").read_text()
QUICK = "--image_size=8", "--steps=200", "--precision=float32", "--run_dir=run"
MORE = """
from mean_teacher_tf.adaptive import FreeMatch
from mean_teacher_tf.methods import Pi, TemporalEnsembling

class Free(FreeMatch):
    pass

class Twice(Pi):
    pass

class Ensemble(TemporalEnsembling):
    pass

@keras.saving.register_keras_serializable("example")
class Doubled(keras.layers.Layer):
    def call(self, x):
        return 2 * x

def with_our_names(spec):
    *hidden, last = mlp(spec)
    hidden[1].name, last.name = "standardize", "output"
    return [*hidden, last, keras.layers.Identity(name="logits")]

def with_own_layer(spec):
    print("Building it")
    return [Doubled(), *mlp(spec)]
"""


@pytest.fixture(autouse=True)
def example(monkeypatch):
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1] + MORE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("example", None)


@pytest.mark.slow
def test_the_example_trains_and_no_run_directory_has_it_imported(cli, refused):
    command = shlex.split(re.search(r"mean-teacher (train --method=example.*)", PAGE)[1])
    cli(*command, *QUICK, "--replicas=2")
    assert read_json("run/result.json")["test_error"] < 0.4
    assert 0.3 < last_checkpoint("run")["method/usual"] < 1

    with open("example.py", "a") as file:
        file.write("CHANGED = True\n")
    assert "The earlier code runs" in cli(*command, *QUICK)
    del sys.modules["example"]
    assert "--method is example:SurerThanUsual with source" in refused(*command, *QUICK)

    del sys.modules["example"]
    cli("predict", "--run_dir=run", f"--images={photo(Path('a.png'), 'red', 0)}", "--output=o.csv")
    assert "A flag file names the code" in refused("train", "--flagfile=run/config.flags")
    Path("run/run.json").write_text(
        json.dumps(
            read_json("run/run.json") | {"format_version": 1, "recipe": {"method": "example:X"}}
        )
    )
    assert resolve(run_dir="run").algorithm.method == "mean_teacher"
    assert "example" not in sys.modules


@pytest.mark.slow
def test_a_subclass_of_one_of_our_methods_trains_just_as_that_does(cli):
    flags = *TINY, "--steps=20"
    for name in ("freematch", "example:Free"):
        cli("train", *flags, f"--method={name}", f"--run_dir={name}")
    assert_same_state("freematch", "example:Free")


@pytest.mark.parametrize("dataset", ["digits", "cifar10", "fashion_mnist"])
@pytest.mark.parametrize(("ours", "own"), [("pi", "Twice"), ("temporal_ensembling", "Ensemble")])
def test_a_subclass_gets_its_parents_loss_and_preset(ours, own, dataset):
    subclass = resolve(dataset=dataset, method=f"example:{own}")
    assert subclass.replace(method=ours) == resolve(dataset=dataset, method=ours)


@pytest.mark.slow
def test_a_sweep_runs_own_code_and_its_own_layer_needs_the_module_later(cli, refused):
    cli("sweep", "--network=example:with_own_layer", "--steps=5", "--seeds=0", "--sweep_dir=s")
    (run,), image_file = Path("s/runs").iterdir(), photo(Path("a.png"), "red", 0)
    command = "predict", f"--run_dir={run}", f"--images={image_file}", "--output=o.csv"
    keras.saving.get_custom_objects().pop("example>Doubled", None)
    assert "--module" in refused(*command)
    cli(*command, "--module=example")
    assert len(read_csv("o.csv")) == 1


def test_a_networks_layers_may_have_any_names():
    run = train(resolve(network="example:with_our_names", steps=2, image_size=8), serve=False)
    assert len(load(run).predict(photo(Path("a.png"), "red", 0))) == 1


def test_a_sweep_stops_when_the_module_is_edited(refused, monkeypatch):
    def edit_and_fail(*_):
        Path("example.py").write_text(Path("example.py").read_text() + "EDITED = True")
        return "It failed."

    monkeypatch.setattr(runner, "_train", edit_and_fail)
    assert "two versions" in refused("sweep", "--network=example:mlp", "--seeds=0,1")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--method=nowhere:Mine", "no module nowhere"),
        ("--method=example:Missing", "has no class or function Missing"),
        ("--method=json:JSONDecoder", "must be a subclass"),
        ("--network=copy:copy", "must return a list of layers"),
        ("--method=example:Free --consistency=mse", "needs --consistency=confident"),
        ("--method=test:Mine", "test.py has the name of an installed module"),
        ("--method=example.py", "MODULE:NAME"),
    ],
)
def test_code_that_does_not_fit_is_named(flag, words, refused):
    Path("test.py").touch()
    assert words in refused("train", *flag.split(), *QUICK)
