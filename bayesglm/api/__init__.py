"""The functions that users call, and the fit that they get."""
