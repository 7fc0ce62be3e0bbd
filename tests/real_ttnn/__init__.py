"""The real ttnn library, on mock chips, as the referee of TT-NN plans. `make check-ttnn` runs it."""
