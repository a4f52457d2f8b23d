"""The labelling page's choice of images against a random one, with the person played from labels.

python -m benchmarks.labelling ROOT [SET ...]     the sets of `benchmarks.field`
python -m benchmarks.labelling speed FOLDER       retraining on 1,000 of its images, and the
                                                  page's answers with 100,000
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.field import QUICK
from mean_teacher_tf import listening, resolve
from mean_teacher_tf.data import cached_files
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.workflows.labelling.annotation_store import AnnotationStore
from mean_teacher_tf.workflows.labelling.annotations import Annotation, LabelFormat
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.learner import Learner
from mean_teacher_tf.workflows.labelling.session import Change, Session

COUNTS, SEEDS = (30, 60, 120), range(3)


def truth(path: str) -> str:
    return Path(path).parent.name


def paths_in(folder: Path) -> list[str]:
    return RecordLoader().images(folder, "images")


def open_session(table: Path, folder: Path) -> Session:
    images = Images(folder, paths_in(folder))
    return Session(AnnotationStore(table, images, LabelFormat()), images)


def answer_batch(session: Session, most: int | None = None) -> dict:
    ids = [card["id"] for card in session.batch()[:most]]
    session.change([Change(each, truth(session.images.path_of[each]), False, "") for each in ids])
    return session.state()


def test_error(learner: Learner, annotations: dict[str, Annotation], folder: Path) -> float:
    """Of the model that the learner last trained. A class that has no label is all wrong."""
    test = cached_files.read(
        list(map(Record, RecordLoader().images(folder, "test"))),
        LabelStore(),
        learner.preprocessing,
        [],
        False,
    )
    known = list(LabelFormat().counts(annotations))
    assert learner.state
    predicted = learner.state.predict(test)
    labels = [known.index(name) if name in known else len(known) for name in map(truth, test.names)]
    return ClassScores(predicted, np.array(labels)).error


def curves(folder: Path, learner: Learner, seed: int) -> list[list[float]]:
    """The test error at each of COUNTS, for the page's choice and for a random one."""
    paths = paths_in(folder / "train")
    order = list(np.random.default_rng(seed).permutation(np.array(paths, object)))
    by_page, at_random = [], []
    with tempfile.TemporaryDirectory() as scratch:
        session = open_session(Path(scratch, "labels.csv"), folder / "train")
        session.images.shuffled = order  # which the paths would otherwise decide
        session.set_suggestions(learner.suggest(paths, {}))
        for count in COUNTS:
            while (missing := count - session.state()["labeled"]) > 0:
                answer_batch(session, missing)
                session.set_suggestions(
                    learner.suggest(paths, session.store.annotations, estimates=False)
                )
            by_page.append(test_error(learner, dict(session.store.annotations), folder / "test"))
    for count in COUNTS:
        annotations = {path: Annotation(truth(path)) for path in order[:count]}
        learner.suggest(paths, annotations, estimates=False)
        at_random.append(test_error(learner, annotations, folder / "test"))
    return [by_page, at_random]


def compare(root: Path, names: list[str]) -> None:
    print("Test error in percent: the page's choice / a random choice.\n")
    print(f"| Labels | {' | '.join(map(str, COUNTS))} |")
    means: dict[str, np.ndarray] = {}
    for name in [*names, "Mean"]:
        if name == "Mean":
            means[name] = np.mean(list(means.values()), axis=0)
        else:
            with listening(lambda event: None):
                learner = Learner(resolve(dataset=root / name, backbone=QUICK), [])
                means[name] = np.mean(
                    [curves(root / name, learner, seed) for seed in SEEDS], axis=0
                )
        cells = (f"{100 * page:.1f} / {100 * random:.1f}" for page, random in means[name].T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def timed(what: str, job: Callable[[], object]) -> None:
    started = time.perf_counter()
    with listening(lambda event: None):
        job()
    print(f"{what}: {time.perf_counter() - started:.2f} s", flush=True)


def speed(folder: Path) -> None:
    paths = Images(folder, paths_in(folder)).shuffled[:1000]
    learner = Learner(resolve(dataset=folder, backbone=QUICK), paths)
    learner.encode(paths)
    for what, count in (("The first training", 100), ("Retraining", 120)):
        annotations = {path: Annotation(truth(path)) for path in paths[:count]}
        timed(f"{what} on {len(paths):,} images", lambda: learner.suggest(paths, annotations))  # noqa: B023

    with tempfile.TemporaryDirectory() as scratch:
        many = [f"{scratch}/{i}.jpg" for i in range(100_000)]
        for i, link in enumerate(many):
            Path(link).symlink_to(paths[i % len(paths)])
        table, sessions = Path(scratch, "labels.csv"), []
        table.write_text("path,label\n" + "".join(f"{Path(path).name},\n" for path in many))
        timed(
            "Opening 100,000 images, all in the table",
            lambda: sessions.append(open_session(table, table.parent)),
        )
        timed("A new batch", sessions[0].batch)
        timed(
            "A label, with the state after it",
            lambda: answer_batch(sessions[0], 1),
        )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "speed":
        speed(Path(sys.argv[2]).absolute())
    else:
        root = Path(sys.argv[1]).absolute()
        found = sorted({table.parent.name for table in root.glob("*/labels-*.csv")})
        compare(root, sys.argv[2:] or found)


if __name__ == "__main__":
    main()
