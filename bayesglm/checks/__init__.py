"""Whether to trust a fit: its convergence, its assumptions and its cross-validation."""
