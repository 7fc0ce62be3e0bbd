"""Shapes, plans, hard rules and cost formulas: one sub-package a target, and no solver."""
