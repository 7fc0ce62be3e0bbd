"""Speed and memory measurements. `make bench` runs `solving`; each other module runs by itself."""
