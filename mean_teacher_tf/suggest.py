"""Batch active learning: which images are most worth labelling."""

import base64
import html
import io
from pathlib import Path

import keras
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

from mean_teacher_tf import evaluation, inference, inputs, report
from mean_teacher_tf.config import Config
from mean_teacher_tf.data import bursts, files, listing, pictures, published, sources, split, tables
from mean_teacher_tf.data.examples import Examples, Problems
from mean_teacher_tf.errors import UserError
from mean_teacher_tf.run import Run


def choose(features: np.ndarray, doubt: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` positions: the image at the heart of each of `count` doubt-weighted clusters.

    Doubt, from 0 to 1, draws clusters to where the teacher is unsure, a cluster's heart is typical
    of it, and different clusters keep the picks apart. Sure images still count half, because a
    teacher with few labels can be sure and wrong about a whole kind of image.
    """
    points = bursts.unit_rows(features)
    clusters = KMeans(count, n_init=5, random_state=seed).fit(points, sample_weight=1 + doubt)
    distances = clusters.transform(points)
    picks: list[int] = []
    for cluster in np.argsort(-np.bincount(clusters.labels_, doubt, count), kind="stable"):
        distances[picks, cluster] = np.inf
        picks.append(int(distances[:, cluster].argmin()))
    return np.array(picks)


def _read_pool(images: Path, shape: tuple[int, ...], problems: Problems) -> Examples:
    pool = files.read(listing.unlabeled(images, "images"), (), shape, problems)
    return split.merge_copies(pool, (), [])


def _check_count(count: int, pool: Examples) -> None:
    if count > len(pool):
        raise UserError(f"--count={count} is more than the {len(pool):,} unlabelled images.")


def first(config: Config, images: Path, count: int, problems: Problems) -> dict[str, list]:
    """A varied set from the backbone's features alone, as the columns of a table."""
    size = config.image_size or published.DEFAULT_SIZE
    pool = _read_pool(images, (size, size, 3), problems)
    _check_count(count, pool)
    features = inputs.plain_features(config, pool)[:]
    picks = choose(features, np.ones(len(pool)), count, config.seed)
    return {"path": list(pool.names[picks])}


def following(run: Run, images: Path | None, count: int, problems: Problems) -> dict[str, list]:
    """What a run would learn most from, out of `images` or else its own unlabelled images."""
    config, teacher = run.config(), inference.load_teacher(run)
    if images:
        pool = _read_pool(images, teacher.input_shape[1:], problems)
    elif config.from_files or config.unlabeled:
        pool = sources.load(config).train
        pool = pool.take(~pool.labeled & np.array([isinstance(name, str) for name in pool.names]))
    else:
        raise UserError(f"--run_dir={run.path} was not trained on files. Name some with --images.")
    known = run.digests()
    pool = pool.take(~np.isin(pool.digests, np.concatenate([known["labeled"], known["held_out"]])))
    _check_count(count, pool)

    *_, standardize, network, _ = teacher.layers
    if config.frozen:
        features = inputs.plain_features(config, pool)[:]
        logits = network(standardize(features))
    else:
        head = network.layers.index(network.get_layer("logits"))
        body = keras.Sequential([standardize, *network.layers[:head]])
        batches = pool.images.batches(evaluation.batch_size(teacher.input_shape[1:]))
        features = np.concatenate([body(batch.astype(np.float32)) for batch in batches])
        logits = keras.Sequential(network.layers[head:])(features)
    probabilities = np.asarray(keras.ops.softmax(logits))
    second, best = np.sort(probabilities)[:, -2:].T
    picks = choose(features, 1 - (best - second), count, config.seed)
    classes = run.classes()
    return {
        "path": list(pool.names[picks]),
        "guess": [classes[label] for label in probabilities[picks].argmax(1)],
        "confidence": [round(float(value), 4) for value in best[picks]],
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
    cells = [tables.path_cell(path, table) for path in paths]
    filled = {"path": cells, "label": [""] * len(paths), "number": list(numbers)}
    filled |= {name: values for name, values in columns.items() if name != "path"}
    tables.write(table, list(filled), zip(*filled.values(), strict=True))

    def figure(number: int, path: str, cell: str) -> str:
        jpeg = io.BytesIO()
        Image.fromarray(pictures.read(path, (200, 200, 3))).save(jpeg, "JPEG", quality=85)
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        caption = f"<figcaption><b>{number}</b> {html.escape(cell)}</figcaption>"
        return f'<figure><img src="{source}" alt="image {number}">{caption}</figure>'

    sheet = table.with_suffix(".sheet.html")
    report.write_page(sheet, "Images to label", map(figure, numbers, paths, cells))
    return sheet
