"""`load`."""

from dataclasses import replace

import numpy as np

from bayesglm.api.fitted import Fit
from bayesglm.design.design import Design
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.formula.functions import Functions, users_functions
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.statistics import deviance_and_pearson
from bayesglm.runtime import numerical_work
from bayesglm.storage.atomic import PathLike
from bayesglm.storage.container import reading_container
from bayesglm.storage.estimate import read_estimate
from bayesglm.storage.model import read_model
from bayesglm.storage.rows import read_rows, read_tally


def load(path: PathLike, functions: Functions | None = None, *, family: Family | None = None) -> Fit:
    """A fit that `save` wrote, in this release or an earlier one. A file holds no code and runs none.

    Parameters
    ----------
    path
        The file.
    functions
        Your own functions that the formula calls, as they were given to `fit`.
    family
        The family, if you defined it yourself.

    Returns
    -------
    Fit

    Examples
    --------
    >>> ols.save("sales.nc")
    >>> bg.load("sales.nc").predict(plans).round(1).tolist()
    [7.0, 21.6]
    """
    functions = users_functions(functions)
    with numerical_work("Loading"), reading_container(path) as record:
        model = read_model(record["model"], functions, family)
        estimate, tally = read_estimate(record["estimate"]), read_tally(record["row_counts"])
        design = record["rows"] and read_rows(record["rows"], model, tally)
        if design and model.schema.functions and not (estimate.pooling and estimate.method != "mcmc"):
            _require_same_functions(design, estimate)
        if design and estimate.method == "mcmc":
            estimate = replace(estimate, statistics=None)  # as it was: a posterior's are found from the rows
        fit = Fit(model, estimate, tally, design)
        fit.params  # noqa: B018  (fails here, rather than later, if the estimate does not suit the model)
    return fit


def _require_same_functions(design: Design, estimate: Estimate) -> None:
    """A function that has changed since the fit would give wrong predictions, and gives another deviance."""
    assert estimate.statistics is not None
    deviance = deviance_and_pearson(design, estimate.parameters.average())[0]
    if not np.isclose(deviance, estimate.statistics.deviance, rtol=1e-6, atol=1e-9, equal_nan=True):
        raise BayesGLMError(
            f"your {listing(design.schema.functions)} does not give the values that the model was fitted on. "
            "Pass the same functions as then."
        )
