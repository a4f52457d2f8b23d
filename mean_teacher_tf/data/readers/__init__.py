"""Readers, one file for each format of labelled data, and the loader that picks among them."""
