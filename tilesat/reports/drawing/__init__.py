"""Pictures of a plan. Each is laid out once as boxes, text and lines, which the page and `--plot` paint."""
