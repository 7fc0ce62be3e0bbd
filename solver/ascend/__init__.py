"""The CP-SAT model of an Ascend plan."""
