"""What TT-NN 0.81.1 picks when it is given no program config."""
