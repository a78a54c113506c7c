"""A formula and a table together: blocks of rows, and the schema that new data is held to."""
