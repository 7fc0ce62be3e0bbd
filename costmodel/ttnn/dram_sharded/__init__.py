"""The DRAM-sharded config, for decode: cores beside each bank stream its columns of B."""
