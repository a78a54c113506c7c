"""Tables and formulas in; blocks of rows, and the schema that new data is held to, out."""
