"""TT-NN matmul program configs for DRAM-interleaved tensors."""
