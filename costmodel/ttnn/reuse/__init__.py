"""The Reuse config, for batches: whole rows of a product are dealt out, and nothing is multicast."""
