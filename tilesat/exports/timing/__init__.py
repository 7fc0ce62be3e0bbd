"""The script that times a table's plans on a device."""
