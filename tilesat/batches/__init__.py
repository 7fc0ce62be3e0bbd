"""From rows to answers: each distinct problem is solved once, here, in processes or on a cluster."""
