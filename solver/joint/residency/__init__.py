"""Plans for a whole model whose weights stay in DRAM, each in one layout for every token count."""
