"""Cross-validation on all of a set's labels, with plain folds and by scenes, beside the test error.

python -m benchmarks.scenes ROOT SET...
"""

import sys
from pathlib import Path

from benchmarks.estimates import Trials, scores_on
from mean_teacher_tf import listening
from mean_teacher_tf.data import folds
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows.estimate import Estimate
from mean_teacher_tf.workflows.plan import with_scenes


def row(folder: Path) -> str:
    trials = Trials(folder)
    state, data, cells = trials.states[1], trials.labeled(trials.train.labeled), []
    for grouped in (data, with_scenes(state.config, data)):
        parts = folds.make(grouped, state.config.seed)
        out_of_fold = ScoredSet.of_folds(data.train, parts, refit.cross_validate(state, parts))
        estimate = Estimate.from_folds("", data, out_of_fold)
        assert estimate.scores is not None
        _, _, error, (low, high) = estimate.scores.metrics()[0]
        cells.append(f"{100 * error:.1f} ({100 * low:.1f} to {100 * high:.1f})")
    refit.fit_again(state, data.train)
    truth = scores_on(trials.full.test, state.predict(trials.full.test)).error
    sizes = f"{len(data.train):,} | {estimate.scenes or len(data.train):,}"
    return f"| `{folder.name}` | {sizes} | {' | '.join(cells)} | {100 * truth:.1f} |"


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print("| Set | Labels | Scenes | Plain folds | By scenes | Test set |")
    for name in sys.argv[2:]:
        with listening(lambda event: None):
            print(row(Path(sys.argv[1], name).absolute()), flush=True)
