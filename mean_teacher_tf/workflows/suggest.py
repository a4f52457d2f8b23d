"""Batch active learning: which images are most worth labelling."""

import base64
import html
import io
from pathlib import Path

import keras
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from mean_teacher_tf import pipelines
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import files, leaks, pictures, sheets, tables
from mean_teacher_tf.data.examples import Examples, Problems
from mean_teacher_tf.data.listing import Listing
from mean_teacher_tf.recipes.checks import DEFAULT_IMAGE_SIZE
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import migration
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.workflows import report
from mean_teacher_tf.workflows.estimate import RANDOM_SHARE


def choose(features: np.ndarray, doubt: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` positions: the image at the centre of each of `count` doubt-weighted clusters.

    Doubt, from 0 to 1, draws clusters to where the teacher is unsure, a cluster's centre is typical
    of it, and different clusters keep the picks apart. Sure images still count half, because a
    teacher with few labels can be sure and wrong about a whole kind of image.
    """
    points = normalize(features)
    clusters = KMeans(count, n_init=5, random_state=seed).fit(points, sample_weight=1 + doubt)
    distances = clusters.transform(points)
    picks: list[int] = []
    for cluster in np.argsort(-np.bincount(clusters.labels_, doubt, count), kind="stable"):
        distances[picks, cluster] = np.inf
        picks.append(int(distances[:, cluster].argmin()))
    return np.array(picks)


def pick(
    pool: Examples, features: np.ndarray, doubt: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`count` positions in the pool, and a mask of those among them that are random.

    The random ones are drawn first, so that they are a fair sample, a group of near-duplicates
    counting once. The others are chosen from the other groups.
    """
    order = np.random.default_rng([seed, len(pool)]).permutation(len(pool))
    one_of_each = order[np.sort(np.unique(pool.group_ids[order], return_index=True)[1])]
    if len(one_of_each) >= count:
        order = np.random.default_rng([seed, len(pool), 1]).permutation(one_of_each)
    random, rest = np.split(order, [round(RANDOM_SHARE * count)])
    chosen = rest[choose(features[rest], doubt[rest], count - len(random), seed)]
    # The random ones are spread evenly, so that whoever stops early has labelled a share of them.
    places = [(np.arange(len(ids)) + 0.5) / max(len(ids), 1) for ids in (chosen, random)]
    merged = np.argsort(np.concatenate(places), kind="stable")
    return np.concatenate([chosen, random])[merged], merged >= len(chosen)


def _read_pool(config: Config, images: Path, frame: pictures.Frame, problems: Problems) -> Examples:
    entries = Listing(problems).unlabeled(images, "images")
    pool = files.read(entries, (), frame, problems, config.keeps_pixels)
    return leaks.grouped({"pool": leaks.merge_copies(pool, (), [])})["pool"]


def _marks(is_random: np.ndarray) -> list[str]:
    return [tables.RANDOM if each else tables.SUGGESTED for each in is_random]


def _check_count(count: int, pool: Examples) -> None:
    if count > len(pool):
        raise UserError(f"--count={count} is more than the {len(pool):,} unlabelled images.")


def first_round(config: Config, images: Path, count: int, problems: Problems) -> dict[str, list]:
    """A varied set from the backbone's features alone, as the columns of a table."""
    size = config.image_size or DEFAULT_IMAGE_SIZE
    bits = files.bits_in_use(Listing().unlabeled(images, "images"))
    frame = pictures.Frame((size, size, 3), config.framing, bits)
    pool = _read_pool(config, images, frame, problems)
    _check_count(count, pool)
    features = pipelines.for_recipe(config).content_vectors(pool)
    assert features is not None  # the recipe for a folder has a frozen backbone
    picks, is_random = pick(pool, features[:], np.ones(len(pool)), count, config.seed)
    return {"path": list(pool.names[picks]), "picked": _marks(is_random)}


def next_round(run: Run, images: Path | None, count: int, problems: Problems) -> dict[str, list]:
    """What a run would learn most from, out of `images` or else its own unlabelled images."""
    config, teacher = run.config(), load_teacher(run)
    if images:
        pool = _read_pool(config, images, run.frame(teacher.input_shape[1:]), problems)
    elif config.from_files or config.unlabeled:
        pool = migration.load_data(config, run.path).train
        is_file = np.array([isinstance(name, str) for name in pool.names])
        pool = pool.take(is_file & ~np.isin(pool.group_ids, pool.group_ids[pool.labeled]))
    else:
        raise UserError(f"--run_dir={run.path} was not trained on files. Name some with --images.")
    known = run.digests()
    pool = pool.take(~np.isin(pool.digests, np.concatenate([known["labeled"], known["held_out"]])))
    _check_count(count, pool)

    features, logits = pipelines.for_recipe(config).embed(pool, teacher)
    probabilities = np.asarray(keras.ops.softmax(logits))
    second, best = np.sort(probabilities)[:, -2:].T
    picks, is_random = pick(pool, features, 1 - (best - second), count, config.seed)
    classes = run.classes()
    guesses = [classes[label] for label in probabilities[picks].argmax(1)]
    confidences = [round(float(value), 4) for value in best[picks]]

    def unless_random(values: list) -> list:
        """A guess would sway the labels by which the model is then judged."""
        return ["" if hidden else value for value, hidden in zip(values, is_random, strict=True)]

    return {
        "path": list(pool.names[picks]),
        "picked": _marks(is_random),
        "guess": unless_random(guesses),
        "confidence": unless_random(confidences),
    }


def check_new(table: Path) -> None:
    if table.suffix.lower() != ".csv":
        raise UserError(f"--output={table} must end in .csv.")
    if table.exists():
        raise UserError(f"--output={table} exists, and may hold your labels. Name a new file.")


def write(table: Path, columns: dict[str, list]) -> Path:
    """Write the table to fill in, and beside it a contact sheet, whose path is returned."""
    check_new(table)
    paths, numbers = columns["path"], range(1, len(columns["path"]) + 1)
    cells = [sheets.path_cell(path, table) for path in paths]
    filled = {"path": cells, "label": [""] * len(paths), "number": list(numbers)}
    filled |= {name: values for name, values in columns.items() if name != "path"}
    sheets.write(table, list(filled), zip(*filled.values(), strict=True), for_excel=True)

    def figure(number: int, path: str, cell: str) -> str:
        jpeg = io.BytesIO()
        Image.fromarray(pictures.read(path, pictures.Frame((200, 200, 3), "stretch"))).save(
            jpeg, "JPEG", quality=85
        )
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        caption = f"<figcaption><b>{number}</b> {html.escape(cell)}</figcaption>"
        return f'<figure><img src="{source}" alt="image {number}">{caption}</figure>'

    sheet = table.with_suffix(".sheet.html")
    report.write_page(sheet, "Images to label", map(figure, numbers, paths, cells))
    return sheet
