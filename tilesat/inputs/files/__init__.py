"""Turns the ways of storing a table into sheets of cells. What the cells mean is not decided here."""
