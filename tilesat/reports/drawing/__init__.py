"""Pictures of a plan. Each is laid out once, as marks that the report's page and `--plot` only paint."""
