"""A Hugging Face `config.json` as the matmuls of one forward pass."""
