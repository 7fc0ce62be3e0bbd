"""A picture for each family of TT-NN configs: its cores on the left, and its blocking on the right."""
