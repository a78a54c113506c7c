"""Independence Metropolis, in batches."""
