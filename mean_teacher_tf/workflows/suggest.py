"""A table of the images to label next, with a sheet of their pictures."""

from pathlib import Path

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.dataset import Examples, Problems
from mean_teacher_tf.data.dedup import leakage
from mean_teacher_tf.data.images import cached
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.readers import Listing
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.pipelines import for_recipe
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import has_masks
from mean_teacher_tf.recipes.validate import DEFAULT_IMAGE_SIZE
from mean_teacher_tf.reporting import pages
from mean_teacher_tf.runs import migrations
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.workflows import active_learning

MAX_CANDIDATES = 5000  # of a larger pool, a sample goes through the network
Columns = dict[str, list]


def first_round(config: Config, images: Path, count: int, problems: Problems) -> Columns:
    """A varied set from the backbone's features alone."""
    size = config.image_size or DEFAULT_IMAGE_SIZE
    if has_masks(str(images)):
        training = Listing(problems, task="segmentation").dataset(images).get("train", [])
        records = [record for record in training if not record.label]
        if not records:
            raise UserError(f"--images={images} has no training image without a mask.")
    else:
        records = Listing(problems).unlabeled(images, "images")
    preprocessing = Preprocessing((size, size, 3), config.framing, cached.bits_in_use(records))
    pool = _considered(_read(config, records, preprocessing, problems), count)
    vectors = FrozenFeatures.from_config(config).vectors(pool)
    picks, is_random = active_learning.pick(
        vectors, np.ones(len(pool)), pool.group_ids, vectors[:0], count, config.seed
    )
    return {"path": list(pool.names[picks]), "picked": _marks(is_random)}


def next_round(run: Run, images: Path | None, count: int, problems: Problems) -> Columns:
    """What a run would learn most from, out of `images` or else its own unlabelled images."""
    config, used = run.config(), run.digests()
    if config.per_pixel:
        raise UserError(
            "suggest cannot use a run that segments. For a varied set, give --images alone."
        )
    if images and config.by_listing:
        raise UserError(
            "A run with --identify=listing cannot tell its own images among --images. "
            "Leave that out, to choose among its unlabelled ones."
        )
    task, teacher = run.task(), load_teacher(run)
    if images:
        records = Listing(problems).unlabeled(images, "images")
        found = _read(config, records, run.preprocessing(teacher.input_shape[1:]), problems)
    elif config.from_files or config.unlabeled:
        found = migrations.load_stored(config, run.path).train
    else:
        raise UserError(f"--run_dir={run.path} was not trained on files. Name some with --images.")
    labeled = found.labeled | np.isin(found.digests, used["labeled"])
    taken = labeled | np.isin(found.digests, used["held_out"])
    is_file = np.array([isinstance(name, str) for name in found.names])
    pool = found.take(is_file & ~np.isin(found.group_ids, found.group_ids[taken]))
    pool = _considered(pool if len(pool) >= count else found.take(is_file & ~taken), count)
    known = found.take(np.flatnonzero(labeled)[:MAX_CANDIDATES])

    seen = for_recipe(config).embed(pool + known, teacher)
    vectors, known_vectors = np.split(seen.vectors, [len(pool)])
    probabilities = task.probabilities(seen.logits[: len(pool)]).numpy()
    picks, is_random = active_learning.pick(
        vectors, task.uncertainty(probabilities), pool.group_ids, known_vectors, count, config.seed
    )
    answers = map(task.answer, task.calibrated(probabilities[picks]))
    # A guess beside a random pick would sway the labels by which the model is then judged.
    guesses = [
        ("", "") if hidden else (task.text(names), round(confidence, 4))
        for (names, confidence), hidden in zip(answers, is_random, strict=True)
    ]
    return {
        "path": list(pool.names[picks]),
        "picked": _marks(is_random),
        "guess": [guess for guess, _ in guesses],
        "confidence": [confidence for _, confidence in guesses],
    }


def _read(
    config: Config, records: list[Record], preprocessing: Preprocessing, problems: Problems
) -> Examples:
    pool = cached.read(records, (), preprocessing, problems, config.keeps_pixels)
    return leakage.grouped({"pool": leakage.merge_copies(pool, (), [])})["pool"]


def _considered(pool: Examples, count: int) -> Examples:
    """Files are in the order of their hashes, so evenly spaced ones are a random sample."""
    if count > len(pool):
        raise UserError(f"--count={count} is more than the {len(pool):,} unlabelled images.")
    return pool.take(evenly_spaced(len(pool), max(MAX_CANDIDATES, 3 * count)))


def _marks(is_random: np.ndarray) -> list[str]:
    return [RANDOM if each else SUGGESTED for each in is_random]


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
    table_io.write(table, list(filled), zip(*filled.values(), strict=True), for_excel=True)

    sheet = table.with_suffix(".sheet.html")
    shown = map(pages.Picture, paths, map(str, numbers))
    pages.write(sheet, "Images to label", [pages.gallery(shown, side=200)])
    return sheet
