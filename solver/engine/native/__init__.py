"""Interval arithmetic on many boxes at once, as machine code. Importing a module here imports LLVM."""
