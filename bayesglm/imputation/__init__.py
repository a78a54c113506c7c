"""Missing predictors: drawing them many times, and pooling the fits to the completed tables."""
