"""Score a trained model on labelled images. Pictures that it was trained on are left out.

mean-teacher evaluate --run_dir=RUN --test=photos/test
"""

from collections.abc import Sequence

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import finished, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse
from mean_teacher_tf.data import files, summary
from mean_teacher_tf.data.listing import Listing

FLAGS = finished.FLAGS | {
    "test": Flag("The images to score, as class folders or a label table.", required=True),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    run = finished.chosen_model(given)
    listing = Listing(known_classes=run.classes())
    listed = listing.to_score(existing("test", given["test"]), "test")
    entries = [entry for entry in listed if entry.label]
    listing.problems += [
        (path, "not scored: it has no label") for path, label, _ in listed if not label
    ]
    files.label_ids(entries, run.classes())
    startup.load_tensorflow()
    from mean_teacher_tf.workflows import estimate, evaluate, report

    paths, scores = evaluate.score(run, entries, listing.problems)
    if not len(paths):
        raise UserError(f"The model was trained on every image in --test={given['test']}.")
    summary.warn_of(listing.problems)
    messages.say("Result", f"error on {scores.counted()}: {scores.in_words(2)}")
    for sentence in estimate.weak_spots(scores, run.classes()):
        messages.say("", sentence)
    report.say(scores, run.classes())
