"""MCMC under a prior whose scale is learned: Ridge(), Lasso() and Horseshoe()."""
