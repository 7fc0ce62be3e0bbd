"""A table of plans as one self-contained web page."""
