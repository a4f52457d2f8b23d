"""The flags, the presets, and how they resolve to one recipe. Nothing here imports TensorFlow."""
