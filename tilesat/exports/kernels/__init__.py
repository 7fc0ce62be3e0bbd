"""The kernels that tilesat writes whole: a template for each language, and a few lines for each row."""
