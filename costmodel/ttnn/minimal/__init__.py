"""`minimal_matmul`: blocks pass from core to core, and need divide nothing."""
