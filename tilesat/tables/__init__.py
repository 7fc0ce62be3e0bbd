"""The one table format: its columns, how a row is read, and how a table is written."""
