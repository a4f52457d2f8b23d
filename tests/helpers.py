import csv
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from mean_teacher_tf import resolve
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.engine import devices
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.inference.output import CalibratedOutput

ROOT = Path(__file__).parent.parent
TINY = (
    "--network=compact",
    "--width=4",
    "--image_size=8",
    "--batch_size=16",
    "--precision=float32",
)
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def photo(path, colour, seed):
    """A blotchy image of one colour, unlike that of any other seed."""
    blotches = np.random.default_rng(seed).normal(COLOURS[colour], 30, (6, 8, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize((40, 30)).save(path)
    return path


def class_folders(root, each, start=0, colours=tuple(COLOURS)):
    for i, colour in enumerate(colours):
        for number in range(start, start + each):
            photo(Path(root, colour, f"{colour}{number}.png"), colour, [i, number])
    return Path(root)


def tagged_table(table, count, labeled, start=0):
    """Images whose left half may be red and whose right half may be blue, with a 0/1 table."""
    rows = ["path,red,blue"]
    for i in range(start, start + count):
        red, blue = i % 2, i // 2 % 2
        pixels = np.random.default_rng(i).normal(80, 25, (6, 8, 3))
        pixels[:, :4, 0] += 150 * red
        pixels[:, 4:, 2] += 150 * blue
        Path("tagged").mkdir(exist_ok=True)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((40, 30))
        image.save(f"tagged/{i}.png")
        rows.append(f"tagged/{i}.png," + (f"{red},{blue}" if i - start < labeled else ","))
    Path(table).write_text("\n".join(rows))
    return Path(table)


def scene(seed, size=(48, 36)):
    """A blotchy image with a red box and a blue one, and its classes 0, 1 and 2."""
    random, (width, height) = np.random.default_rng(seed), size
    mask = np.zeros((height, width), np.uint8)
    for label in (1, 2):
        top, left = random.integers(0, height // 2), random.integers(0, width // 2)
        mask[top : top + height // (label + 1), left : left + width // 2] = label
    blotches = Image.fromarray(random.integers(0, 70, (6, 8, 3), np.uint8)).resize(size)
    colours = np.array([(60, 140, 60), (180, 20, 20), (20, 20, 180)], np.uint8)
    return Image.fromarray(colours[mask] + np.asarray(blotches)), mask


def mask_folders(root, count, masks, start=0, values=(0, 128, 255)):
    for name in ("images", "masks"):
        Path(root, name).mkdir(parents=True, exist_ok=True)
    for i in range(start, start + count):
        image, mask = scene(i)
        image.save(Path(root, f"images/{i}.png"))
        if i - start < masks:
            Image.fromarray(np.array(values, np.uint8)[mask]).save(Path(root, f"masks/{i}.png"))
    return Path(root)


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_table(path, labels=True):
    """(absolute path, label) for each row, as the product reads them."""
    if not labels:
        return [(each, "") for each in RecordLoader().images(Path(path), "images")]
    return [record[:2] for record in RecordLoader().read(Path(path), "dataset")]


def problem_kinds(splits):
    """{file name: kind of problem}"""
    return {Path(problem.path).name: problem.kind for problem in splits.problems}


def load(**flags):
    return load_data(resolve(**{"preset": "small", "image_size": 8} | flags))


def read_json(path):
    return json.loads(Path(path).read_text())


def importing_the_checkout():
    return os.environ | {"PYTHONPATH": str(ROOT)}


def start_training(*flags, **options):
    command = [sys.executable, ROOT / "train.py", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def last_checkpoint(run_dir):
    with np.load(max(Path(run_dir, "checkpoints").glob("step-*.npz"))) as arrays:
        return {name: array for name, array in arrays.items() if name != "timed"}


def assert_same_state(first_dir, second_dir):
    first, second = last_checkpoint(first_dir), last_checkpoint(second_dir)
    assert first.keys() == second.keys()
    for name in first:
        assert first[name].tobytes() == second[name].tobytes(), name


def events(folder):
    """{tag: [(step, value), ...]} for one TensorBoard run, in the order written."""
    found = {}
    for file in sorted(Path(folder).glob("events.out.tfevents.*")):
        for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
            event = tf.compat.v1.Event.FromString(record)
            for value in event.summary.value:
                content = tf.make_ndarray(value.tensor) if value.tensor.dtype else None
                found.setdefault(value.tag, []).append((event.step, content))
    return found


def mirrored(replicas):
    return devices.find(replicas, replicas).strategy


@contextmanager
def compilations():
    """Afterwards, the list holds how often XLA compiled something inside, by the profiler."""
    count = []
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            yield count
        (file,) = Path(folder).rglob("*.xplane.pb")
        planes = xplane_pb2.XSpace.FromString(file.read_bytes()).planes
    names = (
        plane.event_metadata[event.metadata_id].name
        for plane in planes
        for line in plane.lines
        for event in line.events
    )
    count.append(sum(name.startswith("HLO passes through layout assignment") for name in names))


@contextmanager
def serving(answer):
    """Yields the URL of a server on 127.0.0.1 that gives each request to `answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer(self)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def softmax(logits):
    exp = np.exp(logits - logits.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def as_inference_model(shape, *layers):
    """A model whose "probabilities" are just what these layers give."""
    output = CalibratedOutput()
    output.call = lambda values: values
    return InferenceModel(shape, None, list(layers), [], output)


def overridden(*flags):
    """The last of each flag, since a data flag may be typed only once."""
    return list({flag.partition("=")[0]: flag for flag in flags}.values())
