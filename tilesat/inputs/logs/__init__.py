"""A reader for each kind of profiler log."""
