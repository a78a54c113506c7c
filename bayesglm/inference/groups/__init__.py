"""MCMC for models with group terms.

Given the variance parameters h, the coefficients and effects u are nearly Gaussian, and for a Gaussian response
exactly so. Writing u = mean(h) + root(h)·z makes z nearly standard normal whatever h is, which removes both the
funnel of small groups and the intercept's ridge with large ones.
"""
