"""From a model and its rows to an `Estimate`, by any method."""
