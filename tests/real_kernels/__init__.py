"""`make check-kernels`: exported kernels, judged by the tool chains that they are written for."""
