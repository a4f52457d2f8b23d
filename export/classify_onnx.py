"""Classify image files with an ONNX export. Copy it, with the two modules that it imports.

pip install onnxruntime pillow
python export/classify_onnx.py app/model/1 photo.jpg
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from preprocessing import described
from stitching import outputs_for

if len(sys.argv) < 3:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
manifest = json.loads((folder / "manifest.json").read_bytes())
session = onnxruntime.InferenceSession(folder / "model.onnx")
names = list(manifest["outputs"])


def classify(images: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, session.run(names, {"images": images}), strict=True))


for path in sys.argv[2:]:
    outputs = outputs_for(path, manifest["preprocessing"], classify)
    print(path, described(outputs, manifest["classes"]), sep="\t")
