"""The search for the Blackhole cooperative matmul."""

from solver.cooperative.search import CooperativeSearch

__all__ = ["CooperativeSearch"]
