"""Bayesian generalized linear models: MLE, MAP and an exact posterior from one formula."""

from importlib import import_module
from typing import TYPE_CHECKING

from bayesglm import datasets, families
from bayesglm.api.fitted import Fit
from bayesglm.api.fitting import build, fit
from bayesglm.errors import BayesGLMError, BayesGLMWarning
from bayesglm.inference.sandwich import Clustered
from bayesglm.priors import (
    Beta,
    ElasticNet,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    Lasso,
    LogNormal,
    Normal,
    Ridge,
    StudentT,
    Uniform,
)

if TYPE_CHECKING:
    from bayesglm.api.comparison import compare
    from bayesglm.api.loading import load
    from bayesglm.api.model_files import run
    from bayesglm.api.paths import path
else:
    # A script that only fits should not wait for these.
    _MODULES = {"compare": "comparison", "load": "loading", "run": "model_files", "path": "paths"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'bayesglm' has no attribute {name!r}")
        return getattr(import_module(f"bayesglm.api.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BayesGLMError",
    "BayesGLMWarning",
    "Beta",
    "Clustered",
    "ElasticNet",
    "Exponential",
    "Fit",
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
    "Ridge",
    "StudentT",
    "Uniform",
    "build",
    "compare",
    "datasets",
    "families",
    "fit",
    "load",
    "path",
    "run",
]
