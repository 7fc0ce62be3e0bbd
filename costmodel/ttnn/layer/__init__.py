"""A decoder layer and the LM head as tt_transformers runs them in decode."""
