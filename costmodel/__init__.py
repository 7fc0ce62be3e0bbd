"""What makes a plan legal and what it costs, for each target. Nothing here needs a solver."""
