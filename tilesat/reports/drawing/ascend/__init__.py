"""The pictures of an Ascend plan."""
