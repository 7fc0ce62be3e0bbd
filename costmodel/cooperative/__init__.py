"""The Blackhole cooperative matmul: a group of cores splits the output columns between them."""
