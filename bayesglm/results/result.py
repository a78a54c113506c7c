"""The core of a fit: its estimates, its tables and its predictions of the mean."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.design.design import Design, NewRows, new_rows
from bayesglm.design.learning import Tally
from bayesglm.design.schema import KeptGroups
from bayesglm.design.table import is_dask
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.statistics import Statistics, fit_statistics
from bayesglm.model.model import Model
from bayesglm.numerics import Array, weighted_sum
from bayesglm.results.description import describe
from bayesglm.results.page import Displayed, Page
from bayesglm.results.predictors import posterior_mean, warn_of_undefined
from bayesglm.results.tables import posterior_sd, standard_errors, summary_table
from bayesglm.runtime import numerical_work

if TYPE_CHECKING:
    import pymc
    import xarray


@dataclass(frozen=True, repr=False, eq=False)
class Result(Displayed):
    _model: Model
    _estimate: Estimate
    _tally: Tally
    _design: Design | None
    """None if the fit was saved without its rows."""

    @property
    def formula(self) -> str:
        return self._model.schema.formula.text

    @property
    def family(self) -> Family:
        return self._model.family

    @property
    def method(self) -> str:
        """ "mcmc", "map" or "mle"."""
        return self._estimate.method

    @property
    def algorithm(self) -> str:
        """The sampler or optimiser that ran."""
        return self._estimate.algorithm

    @property
    def history(self) -> pd.Series:
        """The loss after each pass over the rows, for optimizer="gradient" or "sgd"."""
        if self._estimate.history is None:
            raise BayesGLMError("Only optimizer='gradient' and 'sgd' keep a history of the loss.")
        return pd.Series(self._estimate.history, name="loss", copy=True).rename_axis("epoch")

    @cached_property
    def _scalars(self) -> tuple[list[str], Array, int]:
        return self._model.scalars(self._estimate.parameters)

    @property
    def params(self) -> pd.Series:
        """The coefficients and every other scalar parameter: estimates, or posterior means."""
        names, values, _ = self._scalars
        return pd.Series(values.mean(axis=0), names)

    def _by_coefficient(self, values: Array) -> pd.Series:
        return pd.Series(values[: self._scalars[2]], self._model.coef_names[int(self.family.absorbs_intercept) :])

    @property
    def coef(self) -> pd.Series:
        """The estimates, or the posterior means."""
        return self._by_coefficient(self._scalars[1].mean(axis=0))

    @property
    def se(self) -> pd.Series:
        """The standard errors, or the posterior standard deviations."""
        if self.method == "mcmc":
            return self._by_coefficient(posterior_sd(self._scalars[1]))
        with numerical_work():
            return self._by_coefficient(standard_errors(self._model, self._estimate))

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each (chain, draw), and a column for each of `params`."""
        self._require_mcmc("draws")
        (names, values, _), chains = self._scalars, self._estimate.chains
        index = pd.MultiIndex.from_product([range(chains), range(len(values) // chains)], names=["chain", "draw"])
        return pd.DataFrame(values, index, names, copy=True)

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """For ArviZ and PyMC, under the names of `pymc_model`'s variables. A point estimate is its only draw."""
        from bayesglm.results.tree import data_tree

        return data_tree(self._model, self._estimate, self._design)

    @cached_property
    def pymc_model(self) -> "pymc.Model":
        """The model whose posterior this is. For the MLE, its priors are flat."""
        from bayesglm.model.pymc_model import build_pymc_model

        return build_pymc_model(self._model, self._training("The PyMC model"))

    @cached_property
    def _statistics(self) -> Statistics:
        if self._estimate.statistics is not None:
            return self._estimate.statistics
        design, point = self._training("Goodness of fit"), self._estimate.parameters.average()
        with numerical_work():
            nobs = design.rows.without_predictors().sum(lambda b: weighted_sum(np.ones(len(b)), b.observed.frequency))
            return fit_statistics(design, self._model, point, float(nobs), np.nan if point.groups else point.coef.size)

    @property
    def nobs(self) -> int:
        """The rows used, counted by their frequency."""
        return round(self._statistics.nobs)

    @property
    def deviance(self) -> float:
        """At the estimate, or at the posterior mean."""
        return self._statistics.deviance

    @property
    def loglik(self) -> float:
        """As R's `logLik` gives it."""
        return self._statistics.loglik

    @property
    def dispersion(self) -> float:
        """φ: Pearson's estimate for the MLE, and otherwise its posterior mean or mode, or the value it was held at."""
        if self.method == "mle":
            return self._statistics.dispersion
        return float(self.family.dispersion(self._estimate.parameters.aux).mean())

    @property
    def aic(self) -> float:
        return self._statistics.aic

    @property
    def bic(self) -> float:
        return self._statistics.bic

    def summary(self, prob: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """Estimates with intervals of probability `prob`. `exp=True` gives odds or rate ratios."""
        with numerical_work():
            return summary_table(self._model, self._estimate, prob, exp)

    def page(self) -> Page:
        return describe(self._model, self._estimate, self._tally, self.summary())

    def predict(self, new: Any = None, *, groups: KeptGroups = True) -> Any:
        """E[t|x] for each row of `new`, or of the training data: a Series, or a DataFrame of class probabilities.

        An incomplete row gets NaN. A Dask frame gives a lazy result. `groups` names the grouping factors whose effects
        are kept, and False sets them all to zero.
        """
        if is_dask(new):
            return self._lazily("predict", new, groups=groups)
        rows = self._rows(new, groups=groups)
        with numerical_work():
            means = posterior_mean(self.family, self._estimate.parameters, rows.rows)
        warn_of_undefined(self.family, means)
        if means.ndim == 1:
            return pd.Series(rows.restore(means), rows.frame.index, name=self._model.schema.response)
        return pd.DataFrame(rows.restore(means).T, rows.frame.index, list(self.family.levels))

    def classify(self, new: Any = None, threshold: float | None = None, *, groups: KeptGroups = True) -> Any:
        """The most probable class, in the response's own labels; of two, the success where P exceeds `threshold`."""
        family = self.family
        if not family.levels:
            raise BayesGLMError(f"The {family.name} family has no classes. Use predict().")
        if threshold is not None and (
            len(family.levels) > 2 or not (isinstance(threshold, Real) and 0 <= threshold <= 1)
        ):
            raise BayesGLMError("threshold must be a probability between 0 and 1, and needs a response of two classes.")
        if is_dask(new):
            return self._lazily("classify", new, threshold=threshold, groups=groups)
        return self._classes_of(self.predict(new, groups=groups), 0.5 if threshold is None else threshold)

    def _classes_of(self, predicted: Any, threshold: float = 0.5) -> pd.Series:
        chances = np.atleast_2d(predicted.to_numpy().T)
        labels = pd.Series(list(self._model.schema.outcomes(self.family)))
        codes = (chances[-1] > threshold).astype(int) if len(labels) == 2 else chances.argmax(axis=0)
        if (missing := np.isnan(chances[0])).any():
            labels, codes = labels.convert_dtypes(), np.where(missing, -1, codes)
        return labels.reindex(codes).set_axis(predicted.index).rename(self._model.schema.response)

    def _lazily(self, method: str, new: Any, **options: Any) -> Any:
        from bayesglm.results.lazy import map_partitions

        return map_partitions(Result(self._model, self._estimate, self._tally, None), method, new, options)

    def _rows(self, new: Any, **options: Any) -> NewRows:
        """Of `new`, or of the training data if it is None. The options are those of `new_rows`."""
        if new is None:
            frame = self._training("Predicting without new data").frame
            if frame is None:
                raise BayesGLMError("This fit's rows are in a Dask frame. Pass the rows that you want, as `new`.")
            new = frame.to_pandas()
            options |= {role: getattr(frame, role) for role in ("weights", "frequency") if options.get(role) is None}
        elif is_dask(new):
            raise BayesGLMError(
                "Only predict() and classify() take a Dask frame. Pass a sample, such as data.head(1000)."
            )
        with numerical_work():
            return new_rows(self._model.schema, self.family, new, **options)

    def _training(self, purpose: str) -> Design:
        if self._design is None:
            raise BayesGLMError(f"{purpose} needs the training rows, and this fit was saved without them.")
        return self._design

    def _require_mcmc(self, purpose: str) -> None:
        if self.method != "mcmc":
            raise BayesGLMError(
                f"{purpose} needs a posterior, but this fit used method='{self.method}'. Refit with 'mcmc'."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("idata", "pymc_model", "_scalars")}
