"""The teacher as a SavedModel for TF Serving."""
