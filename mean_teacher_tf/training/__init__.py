"""One run: build the model, fit it, evaluate it and save it."""
