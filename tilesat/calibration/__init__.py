"""One robust fit of profile constants to timings: the shipped values, `validate` and `calibrate`."""
