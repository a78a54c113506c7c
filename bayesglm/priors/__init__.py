"""Priors and penalties as plain data."""

from bayesglm.priors.distributions import (
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Laplace,
    Normal,
    Prior,
    StudentT,
)
from bayesglm.priors.penalties import ElasticNet, Horseshoe, Lasso, Ridge

__all__ = [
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
    "Normal",
    "Prior",
    "Ridge",
    "StudentT",
]
