"""Augmentation: what the student and the teacher each see of a batch."""
