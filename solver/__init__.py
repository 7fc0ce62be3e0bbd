"""The CP-SAT searches that choose a plan for each target."""
