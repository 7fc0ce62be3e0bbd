"""Chips as validated TOML data, their loader, and the published measurements."""
