"""Classify image files with an ONNX export. Copy it, with preprocessing.py, into your own code.

pip install onnxruntime pillow
python export/classify_onnx.py app/model/1 photo.jpg
"""

import json
import sys
from pathlib import Path

import onnxruntime
from preprocessing import described, pixels

if len(sys.argv) < 3:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
manifest = json.loads((folder / "manifest.json").read_bytes())
session = onnxruntime.InferenceSession(folder / "model.onnx")

for path in sys.argv[2:]:
    images = pixels(path, manifest["preprocessing"])[None]
    names = list(manifest["outputs"])
    outputs = dict(zip(names, session.run(names, {"images": images}), strict=True))
    print(path, described(outputs, manifest["classes"]), sep="\t")
