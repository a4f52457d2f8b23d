"""The labelling page: a table of labels, a model that follows it, and a local server."""
