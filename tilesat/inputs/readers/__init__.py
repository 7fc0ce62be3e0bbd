"""One reader for each format of shape list."""
