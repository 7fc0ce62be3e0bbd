"""Proven-best matmul tilings for Ascend NPUs and Tenstorrent cards."""
