"""The search for the Blackhole cooperative matmul."""

from tilesat.solver.cooperative.search import CooperativeSearch

__all__ = ["CooperativeSearch"]
