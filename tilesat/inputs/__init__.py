"""Turns whatever users have (a model, a table, a profiler log) into rows of the one table format."""
