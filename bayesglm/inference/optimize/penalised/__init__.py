"""Penalties and Laplace priors: exact modes, paths over λ, and cross-validation."""

from bayesglm.inference.optimize.penalised.fitting import fit_map, with_chosen_penalty, with_plug_in_dispersion

__all__ = ["fit_map", "with_chosen_penalty", "with_plug_in_dispersion"]
