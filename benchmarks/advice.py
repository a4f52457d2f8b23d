"""Whether the report's advice helps, and whether its heatmaps point at what matters.

    python -m benchmarks.advice labels|size|heatmaps ROOT [SET ...] [--flag=value ...]

labels    The test error before and after correcting the labels that the report names, with a tenth
          of them made wrong, and before and after the 30 labels that `suggest` then asks for.
size      The test error with an --image_size half as large again.
heatmaps  The share of a prediction's log-odds that is lost by hiding a tenth of the image.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from mean_teacher_tf import listening, load, train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import advice, suggest

Labels = dict[str, str]
FLAGS = [argument for argument in sys.argv[1:] if argument.startswith("--")]


def read(table: Path) -> Labels:
    rows = csv.DictReader(table.read_text().splitlines())
    return {str(table.parent / row["path"]): row["label"] for row in rows}


def trained(
    labels: Labels,
    photos: Path,
    scratch: str,
    *flags: str,
    save: bool = False,
    verdict: bool = False,
) -> Run:
    table = Path(tempfile.mkdtemp(dir=scratch), "labels.csv")
    table_io.write(table, ("path", "label"), labels.items())
    own = f"--dataset={table}", f"--test={photos / 'test'}", f"--run_dir={table.parent / 'run'}"
    return train(
        read_config([*own, *FLAGS, *flags]), verdict=verdict, save=save or verdict, serve=False
    )


def error(run: Run) -> float:
    return run.result()["test_error"]


def truth(paths: list[str]) -> Labels:
    return {path: Path(path).parent.name for path in paths}


def labels(photos: Path, scratch: str) -> dict[str, float]:
    row: dict[str, float] = {}
    for count in (4, 16):
        given = read(photos / f"labels-{count}-0.csv")
        run = trained(given, photos, scratch, save=True)
        changed = advice.changed_by_half_of_the_labels(run.config(), load_data(run.config()).train)
        more = truth(suggest.next_round(run, None, advice.LABELS_PER_ROUND, [])["path"])
        row |= {f"{count} a class": error(run), f"changed at {count}": changed or 0.0}
        row[f"{count} and 30"] = error(trained(given | more, photos, scratch))
    random, labeled = np.random.default_rng(0), [path for path in given if given[path]]
    for path in random.choice(labeled, len(labeled) // 10, replace=False).tolist():
        given[path] = str(random.choice(sorted(set(given.values()) - {given[path], ""})))
    run = trained(given, photos, scratch, verdict=True)
    named = [
        path
        for path, label, suggested, score in table_io.read_own(run.path / "suspects.csv")
        if float(score) >= advice.LIKELY_WRONG and label != suggested
    ]
    corrected = trained(given | truth(named), photos, scratch)
    return row | {"wrong labels": error(run), "corrected": error(corrected)}


def size(photos: Path, scratch: str) -> dict[str, float]:
    given = read(photos / "labels-16-0.csv")
    return {
        f"{side} pixels": error(trained(given, photos, scratch, f"--image_size={side}"))
        for side in (224, 336)
    }


def heatmaps(photos: Path, scratch: str) -> dict[str, float]:
    classifier = load(trained(read(photos / "labels-16-0.csv"), photos, scratch, save=True))
    random, lost = np.random.default_rng(0), []
    for each in classifier.explain(sorted(photos.glob("test/*/*"))[::25]):
        heat = each.heatmap.values
        chance = ndimage.gaussian_filter(random.normal(size=heat.shape), len(heat) / 12)
        hidden = [
            np.where(
                values[..., None] > np.quantile(values, 0.9), each.pixels.mean((0, 1)), each.pixels
            )
            for values in (heat, chance)
        ]
        outputs = classifier.model.predict(np.stack([each.pixels, *hidden]))
        own = np.array(classifier.classes) == each.label
        odds = outputs.logits[:, own][:, 0] - special.logsumexp(outputs.logits[:, ~own], 1)
        lost.append([odds[0], *(odds[0] - odds[1:])])
    whole, hottest, at_random = np.transpose(lost)
    shares = {"hottest": hottest.sum() / whole.sum(), "random": at_random.sum() / whole.sum()}
    return shares | {"images where the hottest loses more": np.mean(hottest > at_random)}


def main() -> None:
    words = [argument for argument in sys.argv[1:] if argument not in FLAGS]
    experiments = {each.__name__: each for each in (labels, size, heatmaps)}
    if len(words) < 2 or words[0] not in experiments:
        sys.exit(__doc__)
    root, rows = Path(words[1]).absolute(), []
    for name in words[2:] or sorted({table.parent.name for table in root.glob("*/labels-*.csv")}):
        with tempfile.TemporaryDirectory() as scratch, listening(lambda event: None):
            rows.append(experiments[words[0]](root / name, scratch))
        print(f"{name}:", *(f"{k} {100 * v:.1f};" for k, v in rows[-1].items()), flush=True)
    print("Mean:", *(f"{k} {100 * np.mean([row[k] for row in rows]):.1f};" for k in rows[0]))


if __name__ == "__main__":
    main()
