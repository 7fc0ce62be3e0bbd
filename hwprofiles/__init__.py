"""Hardware facts: chip profiles, and the timings that other projects have published."""
