"""Class names, and the label store of each task: classes, tags or masks."""
