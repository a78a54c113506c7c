"""Priors and penalties as plain data."""

from bayesglm.priors.distributions import (
    Beta,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Laplace,
    LogNormal,
    Normal,
    Prior,
    StudentT,
    Uniform,
)
from bayesglm.priors.penalties import ElasticNet, Horseshoe, Lasso, Ridge

__all__ = [
    "Beta",
    "ElasticNet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "Lasso",
    "LogNormal",
    "Normal",
    "Prior",
    "Ridge",
    "StudentT",
    "Uniform",
]
