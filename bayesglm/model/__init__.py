"""A design, a family and priors: their log density, and the PyMC model that defines it."""
