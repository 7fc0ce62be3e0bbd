"""Chooses the configs and layouts of a decode pass together."""
