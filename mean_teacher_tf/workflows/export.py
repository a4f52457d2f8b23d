"""Publishing a run's model, after checking it against the teacher in its own runtime."""

import dataclasses
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import LazyArray, evenly_spaced
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.load import load_data, needs_download
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.evaluation.metrics import Interval
from mean_teacher_tf.exporting import manifest, portable, saved_model, versions
from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.workflows.predict import Classifier

MAX_IMAGES = 100
IMAGES_FOR_FLOAT32 = 20  # a wrong conversion shows on any image, unlike the cost of quantising
FLOAT_GAP = 0.005  # how far any probability of a float32 export may be from the teacher's
QUANTIZED_AGREEMENT, QUANTIZED_MEAN_GAP = 0.9, 0.05
FLAG_AGREEMENT = 0.75
CLASS_AGREEMENT = 0.6  # a class is lost if its agreement's 95% interval lies below this
IMAGES_PER_CLASS, MAX_ADDED = 5, 400  # for a quantised export, to check rare classes too
MAX_TRIALS_PER_IMAGE = 10


@dataclass(frozen=True)
class Check:
    images: int
    agreement: float  # the fraction of the images, tags or pixels with the teacher's prediction
    unfamiliar_agreement: float  # of the unfamiliar flag, on real or synthetic images if lower
    mean_gap: float  # of each image's or pixel's largest difference in a probability
    largest_gap: float
    seconds_per_image: float  # one at a time
    lost_classes: list[str]

    @classmethod
    def of(cls, runner: portable.Runner, classifier: Classifier, images: np.ndarray) -> Check:
        model, decisions = classifier.model, classifier.task.decisions
        batches = model.predict_batches(LazyArray.of(images))
        expected, expected_flags, *_ = Outputs.concatenate(batches)
        synthetic = _synthetic_images(images.shape[1:])  # real images are hardly ever unfamiliar
        synthetic_agreement = np.mean(runner(synthetic)[1] == model.predict(synthetic).unfamiliar)
        together, _ = runner(images[:2])  # several at once must work too
        results, seconds = [], []
        for image in images:
            started = time.perf_counter()
            results.append(runner(image[None]))
            seconds.append(time.perf_counter() - started)
        found, flags = map(np.concatenate, zip(*results, strict=True))
        gaps = np.abs(np.vstack([found, together]) - np.vstack([expected, expected[:2]])).max(-1)
        return cls(
            len(images),
            float(np.mean(decisions(found) == decisions(expected))),
            float(min(np.mean(flags == expected_flags), synthetic_agreement)),
            float(gaps.mean()),
            float(gaps.max()),
            float(np.median(seconds)),
            lost_classes(classifier.task, expected, found),
        )

    def mismatch(self, quantized: bool) -> str | None:
        if quantized:
            agrees = self.agreement >= QUANTIZED_AGREEMENT and self.mean_gap <= QUANTIZED_MEAN_GAP
        else:
            agrees = self.largest_gap <= FLOAT_GAP
        if not agrees:
            return f"its {self} ({self.mean_gap:.4f} on average)"
        if quantized and self.lost_classes:
            return f"it has lost {formatting.listed(self.lost_classes)}, which the teacher finds"
        if self.unfamiliar_agreement < FLAG_AGREEMENT:
            return "it finds other images unfamiliar than the teacher does"
        return None

    def __str__(self) -> str:
        return (
            f"agreement with the teacher is {self.agreement:.1%} on {self.images} images, and no "
            f"probability is off by more than {self.largest_gap:.4f}"
        )


def lost_classes(task: Task, expected: np.ndarray, found: np.ndarray) -> list[str]:
    """Those that an export's probabilities clearly fail to give where the teacher's give them."""
    theirs, ours, lost = task.decisions(expected), task.decisions(found), []
    for index, name in enumerate(task.classes):
        wanted, given = (
            (each[:, index] if each.dtype == bool else each == index).reshape(len(each), -1)
            for each in (theirs, ours)
        )
        # Neighbouring pixels are not independent trials.
        trials = np.minimum(np.sqrt(wanted.sum(1)), MAX_TRIALS_PER_IMAGE).sum()
        if trials and Interval.around(given[wanted].mean(), trials).high < CLASS_AGREEMENT:
            lost.append(name)
    return lost


def publish(run: Run, folder: Path, kind: str, quantize: bool, source: Path | None) -> Path:
    """Export as the next version under `folder`. `source` names images to check it on."""
    if kind in portable.FORMATS:
        portable.FORMATS[kind].check_installed()
    if any(folder.glob("*/saved_model.pb" if kind in portable.FORMATS else "*/manifest.json")):
        raise UserError(
            f"--export_dir={folder} would mix SavedModels with another format, and TF Serving "
            "would fail on that. Name another folder."
        )
    classifier = Classifier(run)
    teacher, task, preprocessing = classifier.model, classifier.task, classifier.preprocessing
    images = _read(source, classifier) if source else _own_images(run, preprocessing, quantize)
    if not (source or quantize):
        images = images[evenly_spaced(len(images), IMAGES_FOR_FLOAT32)]

    def checked(runner: portable.Runner, partial: Path) -> Check:
        check = Check.of(runner, classifier, images)
        if mismatch := check.mismatch(quantize):
            advice = " Try it without --quantize." if quantize else ""
            raise UserError(
                f"Nothing is published, since the export disagrees: {mismatch}.{advice}"
            )
        size = sum(file.stat().st_size for file in partial.rglob("*") if file.is_file())
        messages.say("Check", str(check))
        speed = f"{1000 * check.seconds_per_image:.1f} ms an image"
        messages.say("", f"{formatting.megabytes(size)}; {speed}")
        return check

    def write_saved_model(partial: Path) -> None:
        saved_model.write(teacher, task, preprocessing, partial)
        checked(saved_model.runner(partial), partial)

    def write_portable(partial: Path) -> None:
        form = portable.FORMATS[kind]
        form.write(teacher, task, file := partial / form.file_name, quantize)
        check = dataclasses.asdict(checked(form.runner(file), partial))
        outputs = portable.named_outputs(teacher, task, images[:1])
        described = classifier.task_name, task.classes, preprocessing, outputs
        content = manifest.describe(*described, run.description()["tile_size"])
        content |= task.calibration | {"file": file.name, "quantized": quantize, "check": check}
        (partial / "manifest.json").write_text(json.dumps(content, indent=2) + "\n")

    messages.say("Converting", f"to {kind}{', quantised' if quantize else ''}")
    write = write_portable if kind in portable.FORMATS else write_saved_model
    return versions.publish(folder, write)


def _read(source: Path, classifier: Classifier) -> np.ndarray:
    found = RecordLoader(classifier.task_name).images(source, "images")
    paths = [found[i] for i in evenly_spaced(len(found), MAX_IMAGES)]
    decoded = decode.read_all(paths, classifier.preprocessing)
    images = [each for each in decoded if isinstance(each, np.ndarray)]
    if not images:
        raise UserError(f"--images={source} holds no image that can be read.")
    return np.stack(images)


def _own_images(run: Run, preprocessing: Preprocessing, quantize: bool) -> np.ndarray:
    """Some of the run's images, if they are still at hand. Labelled ones would be too easy."""
    try:
        config = run.config()
        if not needs_download(config.data):
            with messages.listening(lambda event: None):
                data = load_data(config, run.recorded_split())
            choices = *data.held_out.values(), data.train.take(~data.train.labeled), data.train
            examples = next(each for each in choices if len(each))
            some = examples.take(evenly_spaced(len(examples), MAX_IMAGES))
            some += _of_rare_classes(some, data.train) if quantize else some.take([])
            return tiles.as_inputs(some, max(len(some), MAX_IMAGES)).images[:]
    except UserError, OSError:
        pass
    if quantize:
        raise UserError("The run's images are gone, and --quantize needs real ones. Give --images.")
    messages.warn("The run's images are gone, so synthetic ones check the export. Give --images.")
    return _synthetic_images(preprocessing.shape)


def _of_rare_classes(checked: Examples, train: Examples) -> Examples:
    """Training images with the classes of which too few of the `checked` ones are known to be."""
    store, labeled = train.label_store, train.take(train.labeled)
    if len(store.classes) > MAX_ADDED:
        return labeled.take([])
    presence = store.presence(labeled.labels)[:, store.counts(checked.labels) < IMAGES_PER_CLASS]
    is_among_first = (presence & (presence.cumsum(0) <= IMAGES_PER_CLASS)).any(1)
    return labeled.take(np.flatnonzero(is_among_first)[:MAX_ADDED])


def _synthetic_images(shape: tuple[int, ...]) -> np.ndarray:
    blotches = np.random.default_rng(0).integers(0, 256, (8, 6, 6, 3), np.uint8)
    return np.array(list(map(Preprocessing(shape).resize_array, blotches)))
