"""Published data sets: scikit-learn's digits, and the image classification sets of TFDS."""
