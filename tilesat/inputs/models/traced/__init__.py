"""Any PyTorch model's matmuls, found by watching a forward pass. Only this package imports torch."""
