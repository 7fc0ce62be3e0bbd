"""Rows that share kernel variants: the best N for a set of rows, and the fewest ranges of M for a weight."""
