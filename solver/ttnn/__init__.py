"""The CP-SAT models of TT-NN program configs, one for each family."""
