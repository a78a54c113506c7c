"""The terms of a predictor whose coefficients share a learned covariance."""
