"""Score a trained teacher on labelled images. Pictures that it was trained on are left out.

mean-teacher evaluate --run_dir=RUN --test=photos/test
"""

from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import startup
from mean_teacher_tf.commands.parsing import RUN_DIR, Flag, existing, parse
from mean_teacher_tf.data import files, listing
from mean_teacher_tf.runs.directory import Run

FLAGS = {
    "run_dir": RUN_DIR,
    "test": Flag("The images to score, as class folders or a label table.", required=True),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = Run.finished_at(given["run_dir"])
    listed = listing.with_labels(existing("test", given["test"]), "test")
    entries = [(path, label) for path, label in listed if label]
    labels = files.label_ids(entries, run.classes())
    startup.load_tensorflow()
    from mean_teacher_tf.runs.teacher import load_teacher
    from mean_teacher_tf.training.scores import Scores
    from mean_teacher_tf.workflows import predict, report

    paths = [path for path, _ in entries]
    readable, probabilities, digests = predict.classify(load_teacher(run), run.framing(), paths)
    known = run.digests()
    fresh = ~np.isin(digests, np.concatenate([known["labeled"], known["unlabeled"]]))
    if not fresh.any():
        raise UserError(f"The teacher was trained on every image in --test={given['test']}.")
    if not fresh.all():
        messages.warn(f"{(~fresh).sum():,} images are left out: the teacher was trained on them.")
    scores = Scores(probabilities[fresh], labels[readable][fresh])
    messages.say("Result", f"error on {fresh.sum():,} images: {scores.error:.2%}")
    report.say(scores, run.classes())
