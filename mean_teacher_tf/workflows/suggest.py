"""A table of the images to label next, with a contact sheet of them."""

import dataclasses
from pathlib import Path

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data import cached_files, leakage
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.masks import MaskStore
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.problems import Problems
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.inference.output import CalibratedOutput
from mean_teacher_tf.pipelines import for_config, tiles
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.reporting import html
from mean_teacher_tf.reporting.content import Gallery, Page, Section, Thumbnail
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import active_learning
from mean_teacher_tf.workflows.predict import Classifier

MAX_CANDIDATES = 5000  # of a larger pool, a sample goes through the network
MAX_CANDIDATE_TILES = 1000

Columns = dict[str, list]


def first_round(config: Config, paths: list[str], count: int, problems: Problems) -> Columns:
    """A diverse set, chosen by the backbone's features alone."""
    shape = config.data.side, config.data.side, 3
    preprocessing = Preprocessing(shape, config.data.framing, cached_files.bits_in_use(paths))
    pool = _candidates(_read(paths, preprocessing, problems, config.caches_pixels), count)
    vectors = FrozenFeatures(config).similarity_vectors(pool)
    picks, is_random = active_learning.pick(
        vectors, np.ones(len(pool)), pool.group_ids, vectors[:0], count, config.seed
    )
    return _columns(pool.names[picks], is_random)


def next_round(run: Run, images: list[str] | None, count: int, problems: Problems) -> Columns:
    """What a run would learn most from, out of `images` or else its own unlabelled images."""
    config, used = run.config(), run.digests()
    if images and config.data.by_listing:
        raise UserError(
            "A run with --identify=listing cannot tell its own images among --images. "
            "Leave that out, to choose among its unlabelled ones."
        )
    classifier = Classifier(run)
    if images:
        found = _read(images, classifier.preprocessing, problems, config.caches_pixels)
    elif config.data.from_files or config.data.unlabeled:
        with_more = config.replace(max_unlabeled=max(MAX_CANDIDATES, 3 * count))
        found = load_data(with_more, run.recorded_split()).train
    else:
        raise UserError(f"--run_dir={run.path} was not trained on files. Name some with --images.")
    labeled = found.labeled | np.isin(found.digests, used["labeled"])
    taken = labeled | np.isin(found.digests, used["held_out"])
    is_file = np.array([isinstance(name, str) for name in found.names])
    pool = found.take(is_file & ~np.isin(found.group_ids, found.group_ids[taken]))
    pool = _candidates(pool if len(pool) >= count else found.take(is_file & ~taken), count)
    known = found.take(np.flatnonzero(labeled)[:MAX_CANDIDATES])

    task, model = classifier.task, classifier.model
    if task.tiling:
        store = MaskStore.restore(run.description(), [], config.data.side)
        pool, known = (dataclasses.replace(each, label_store=store) for each in (pool, known))
        pool, known = (tiles.within(each, MAX_CANDIDATE_TILES, 3 * count) for each in (pool, known))
    outputs = Outputs.concatenate(for_config(config).predict(model, pool + known))
    vectors, known_vectors = np.split(outputs.features, [len(pool)])
    uncalibrated = CalibratedOutput(activation=model.output.activation)(outputs.logits[: len(pool)])
    uncertainty = task.uncertainty(uncalibrated.numpy())
    picks, is_random = active_learning.pick(
        vectors, uncertainty, pool.group_ids, known_vectors, count, config.seed
    )
    columns = _columns(pool.names[picks], is_random)
    columns["guess"], columns["confidence"] = [], []
    for probabilities, hidden in zip(outputs.probabilities[picks], is_random, strict=True):
        names, confidence = task.labels(probabilities)
        # A guess beside a random pick would bias the labels by which the model is then judged.
        columns["guess"].append("" if hidden else task.text(names))
        columns["confidence"].append("" if hidden else round(confidence, 4))
    return columns


def _read(
    paths: list[str], preprocessing: Preprocessing, problems: Problems, cache_pixels: bool
) -> Examples:
    records = list(map(Record, paths))
    pool = cached_files.read(records, LabelStore(), preprocessing, problems, cache_pixels)
    return leakage.group_near_duplicates({"pool": leakage.merge_duplicates(pool, [])})["pool"]


def _candidates(pool: Examples, count: int) -> Examples:
    """Files are sorted by their digests, so evenly spaced ones are a random sample."""
    if count > len(pool):
        raise UserError(f"--count={count} is more than the {len(pool):,} unlabelled images.")
    return pool.take(evenly_spaced(len(pool), max(MAX_CANDIDATES, 3 * count)))


def _columns(paths: np.ndarray, is_random: np.ndarray) -> Columns:
    return {"path": list(paths), "picked": [RANDOM if each else SUGGESTED for each in is_random]}


def check_new(table: Path) -> None:
    if table.suffix.lower() != ".csv":
        raise UserError(f"--output={table} must end in .csv.")
    if table.exists():
        raise UserError(f"--output={table} exists, and may hold your labels. Name a new file.")


def write(table: Path, columns: Columns, label_column: str) -> Path:
    """Write the table to fill in, and beside it a contact sheet, whose path is returned."""
    check_new(table)
    paths, numbers = columns["path"], range(1, len(columns["path"]) + 1)
    cells = [table_io.path_cell(path, table) for path in paths]
    filled = {"path": cells, label_column: [""] * len(paths), "number": list(numbers)}
    filled |= {name: values for name, values in columns.items() if name != "path"}
    table_io.write(table, list(filled), zip(*filled.values(), strict=True))
    gallery = Gallery("", list(map(Thumbnail, paths, map(str, numbers), strict=True)), side=200)
    sheet = table.with_suffix(".sheet.html")
    html.write(sheet, Page("Images to label", (), [Section("", "", galleries=[[gallery]])]))
    return sheet
