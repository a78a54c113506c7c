"""A file for each algorithm, and the choice among them."""
