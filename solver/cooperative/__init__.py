"""The CP-SAT model of a cooperative plan."""
