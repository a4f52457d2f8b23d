"""What one would write without this project: DINOv2 in PyTorch, and logistic regression.

python benchmarks/torch_rival.py MODE BATCH TABLE TEST    label a test folder, and print the error
python benchmarks/torch_rival.py MODE BATCH               print images a second

MODE is float32 or bfloat16, and may end in "-compiled". It needs torch, transformers, scikit-learn
and Pillow, but not this package.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
mode, batch_size = sys.argv[1], int(sys.argv[2])
dtype = torch.bfloat16 if mode.startswith("bfloat16") else torch.float32
model = AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype).eval()
if mode.endswith("compiled"):
    model = torch.compile(model)


@torch.inference_mode()
def encode(pixels: np.ndarray) -> np.ndarray:
    images = torch.from_numpy((pixels / np.float32(255) - MEAN) / DEVIATION).permute(0, 3, 1, 2)
    return model(images.to(dtype)).pooler_output.float().numpy()


def features(paths: list[Path]) -> np.ndarray:
    batches = []
    for start in range(0, len(paths), batch_size):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + batch_size]]
        batches.append(encode(np.stack([np.asarray(each.resize((224, 224))) for each in images])))
    return np.concatenate(batches)


if len(sys.argv) == 3:
    blank = np.zeros((batch_size, 224, 224, 3), np.uint8)
    encode(blank)
    started, count = time.perf_counter(), 0
    while time.perf_counter() - started < 8:
        count += len(encode(blank))
    print(count / (time.perf_counter() - started))
else:
    table, test = Path(sys.argv[3]), sorted(Path(sys.argv[4]).glob("*/*"))
    rows = list(csv.DictReader(table.read_text().splitlines()))
    # The unlabelled images are encoded too, since labelling them is what the user is after.
    pool = features([table.parent / row["path"] for row in rows])
    labels = np.array([row["label"] for row in rows])
    head = LogisticRegression(class_weight="balanced").fit(pool[labels != ""], labels[labels != ""])
    print(np.mean(head.predict(features(test)) != [path.parent.name for path in test]))
