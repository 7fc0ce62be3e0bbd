"""TT-NN program configs. Each sub-package is a family of them."""
