"""`joint`: plans chosen together, and dispatch tables."""
