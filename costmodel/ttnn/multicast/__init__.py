"""The 1D and 2D configs: one core reads each block of an operand, and multicasts it."""
