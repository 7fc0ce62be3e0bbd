"""The CP-SAT model of a TT-NN program config."""
