"""Ways of storing a grid of cells. What the cells mean is the business of `readers`."""
