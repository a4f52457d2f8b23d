"""The default recipe, its labels-only baseline and logistic regression, on several sets of photos.

    python -m benchmarks.field ROOT [SET ...] [--flag=value ...]

Each set is a folder under ROOT with class folders in test/, and tables named labels-K-D.csv that
give K labels a class in draw D. Training flags are passed on to the recipe and its baseline.

The rival is what one would otherwise write: DINOv2-small's class token of the image stretched to
224x224, and scikit-learn's LogisticRegression(class_weight="balanced").
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from mean_teacher_tf import listening, resolve, train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.tasks.classification.metrics import ClassScores

MODELS = ("rival", "labels only", "Mean Teacher")
LABELS_PER_CLASS = (4, 16)
QUICK = "hf://facebook/dinov2-small"
TOKEN = 384  # its first features are its class token


def rival(table: Path) -> ClassScores:
    config = resolve(dataset=table, test=table.with_name("test"), precision="float32")
    return rival_on(config, load_data(config))


def rival_on(config: Config, data: Splits) -> ClassScores:
    labeled = data.train.take(data.train.labeled)
    pipeline = FrozenFeatures(config.replace(backbone=QUICK))
    train_tokens, test_tokens = (
        pipeline.features(each)[:][:, :TOKEN] for each in (labeled, data.test)
    )
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    model.fit(train_tokens, labeled.labels)
    return ClassScores(model.predict_proba(test_tokens), data.test.labels)


def errors(table: Path, flags: list[str]) -> list[tuple[float, float]]:
    """Each model's error and balanced error on the test set."""
    config = read_config([f"--dataset={table}", f"--test={table.with_name('test')}", *flags])
    data = load_data(config)
    scores = [rival(table)]
    for each in (labels_only(config), config):
        with tempfile.TemporaryDirectory() as folder:
            run = train(each.replace(run_dir=folder), data, save=False)
            scores.append(ClassScores(run.predictions("test"), data.test.labels))
    return [(each.error, each.balanced_error) for each in scores]


def report(labels: int, names: list[str], results: np.ndarray) -> None:
    """`results` is [set, model, (error, balanced error)], as means over the draws."""
    print(f"\n| {labels} labels a class | {' | '.join(names)} | Mean |")
    print("|---" * (len(names) + 2) + "|")
    means = results.mean(0)
    for number, model in enumerate(MODELS):
        cells = [*results[:, number], means[number]]
        print(f"| {model} |", *(f"{100 * a:.1f} ({100 * b:.1f}) |" for a, b in cells))
    error, balanced = means[-1] / means[0]
    print(f"\nAgainst the rival: error x{error:.2f}, balanced error x{balanced:.2f}", flush=True)


def main() -> None:
    flags = [argument for argument in sys.argv[1:] if argument.startswith("--")]
    words = [argument for argument in sys.argv[1:] if argument not in flags]
    if not words:
        sys.exit(__doc__)
    root = Path(words[0]).absolute()
    names = words[1:] or sorted({table.parent.name for table in root.glob("*/labels-*.csv")})
    print("Test error in percent, with the balanced error in brackets.")
    for labels in LABELS_PER_CLASS:
        results = []
        for name in names:
            with listening(lambda event: None):
                tables = sorted((root / name).glob(f"labels-{labels}-*.csv"))
                results.append(np.mean([errors(table, flags) for table in tables], axis=0))
        report(labels, names, np.array(results))


if __name__ == "__main__":
    main()
