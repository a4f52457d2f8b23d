"""Things for people to look at: thumbnails, overlays, charts and HTML pages."""
