"""The MultiCore kernel, which the library falls back to: every core computes its tiles one by one."""
