"""Bayesian generalized linear models: MLE, MAP and an exact posterior from one formula."""

from bayesglm import datasets, families
from bayesglm.api.comparison import compare
from bayesglm.api.fitted import Fit
from bayesglm.api.fitting import build, fit
from bayesglm.api.loading import load
from bayesglm.api.model_files import run
from bayesglm.api.paths import path
from bayesglm.errors import BayesGLMError, BayesGLMWarning
from bayesglm.inference.sandwich import Clustered
from bayesglm.priors import (
    ElasticNet,
    Exponential,
    Flat,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    Lasso,
    Normal,
    Ridge,
    StudentT,
)

__all__ = [
    "BayesGLMError",
    "BayesGLMWarning",
    "Clustered",
    "ElasticNet",
    "Exponential",
    "Fit",
    "Flat",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "Lasso",
    "Normal",
    "Ridge",
    "StudentT",
    "build",
    "compare",
    "datasets",
    "families",
    "fit",
    "load",
    "path",
    "run",
]
