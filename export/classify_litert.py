"""Classify image files with a LiteRT export. Copy it, with the two modules that it imports.

pip install ai-edge-litert pillow
python export/classify_litert.py app/model/1 photo.jpg
"""

import json
import os
import sys
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter
from preprocessing import described
from stitching import outputs_for

if len(sys.argv) < 3:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
manifest = json.loads((folder / "manifest.json").read_bytes())
interpreter = Interpreter(str(folder / "model.tflite"), num_threads=os.cpu_count())
classify = interpreter.get_signature_runner("serving_default")

for path in sys.argv[2:]:
    outputs = outputs_for(path, manifest["preprocessing"], lambda images: classify(images=images))
    print(path, described(outputs, manifest["classes"]), sep="\t")
