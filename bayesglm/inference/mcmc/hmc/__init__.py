"""Compiled split HMC, for any model. Importing its files imports Numba."""
