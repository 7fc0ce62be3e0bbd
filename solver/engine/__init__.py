"""The parts that every target's model shares: tracing, bounds, and the calls to CP-SAT."""
