"""The methods that this layer adds to a fit."""

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.checks.assumptions import Assumptions, check_assumptions
from bayesglm.checks.collinearity import column_vif, predictor_vif
from bayesglm.checks.diagnosis import Diagnosis, diagnose
from bayesglm.checks.explained import bayesian_r2, classical_r2
from bayesglm.checks.influence import Influence
from bayesglm.checks.loo import LeftOut
from bayesglm.checks.prior_influence import shrinks
from bayesglm.checks.residuals import Fitted
from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError, listing, suggestion, warn
from bayesglm.results.methods import Predicting
from bayesglm.results.page import Page
from bayesglm.results.predictors import posterior_mean
from bayesglm.runtime import generator, numerical_work

if TYPE_CHECKING:
    import xarray
    from arviz_stats.utils import ELPDData


class Checking(Predicting):
    def page(self) -> Page:
        page = super().page()
        # A penalty is there to pull against the data.
        if shrinks(self._model) or not (names := self.diagnose().contradicted):
            return page
        note = (
            f"The data contradict the prior on {listing(names)}: they point beyond what it expects, and it holds the "
            "estimate back. See diagnose(), and compare a wider prior."
        )
        return replace(page, notes=[*page.notes, note])

    def diagnose(self) -> Diagnosis:
        """Whether the sampler or optimiser converged, and which coefficients the prior dominates or contradicts."""
        with numerical_work():
            return diagnose(self._model, self._estimate)

    def check_assumptions(self, *, alpha: float = 0.01, seed: Any = 0) -> Assumptions:
        """A test, a verdict and advice for each assumption of the model.

        A check fails when its p-value is below `alpha` and the violation is large enough to matter. `seed` sets the
        randomisation of the residuals of counts and classes.
        """
        fitted, design = self._fitted("check_assumptions"), self._training("check_assumptions")
        with numerical_work():
            return check_assumptions(self._model, self._estimate, design, fitted, alpha, _own_stream(seed, fitted))

    def vif(self, *, by_predictor: bool = False) -> pd.Series:
        """How many times each slope's variance is inflated by its correlation with the other columns.

        `by_predictor=True` takes a factor's dummies, or x with its powers, as one, and leaves out interactions.
        """
        with numerical_work():
            return (predictor_vif if by_predictor else column_vif)(
                self._training("vif"), self._estimate.parameters.average()
            )

    def influence(self) -> pd.DataFrame:
        """Each training row's `leverage`, `cooks_distance` and `studentized` residual."""
        found = Influence(self._model, self._estimate, self._fitted("influence"))
        with numerical_work():
            columns = {"leverage": found.leverage, "cooks_distance": found.cooks_distance()}
            return pd.DataFrame(columns | {"studentized": found.studentized()}, self._row_labels)

    def residuals(self, kind: str = "deviance", *, seed: Any = 0) -> Any:
        """For the rows used: "deviance", "response", "pearson", "working", "standardized", "studentized" or "quantile".

        They are a Series, except that several classes have a column each of "response" and "pearson" residuals.
        """
        fitted = self._fitted("residuals")
        rng = _own_stream(seed, fitted)
        influence, parameters = Influence(self._model, self._estimate, fitted), self._estimate.parameters
        kinds = {
            "deviance": fitted.deviance,
            "response": lambda: (
                self.family.shares(fitted.observed.y) - posterior_mean(self.family, parameters, fitted.rows)
            ),
            "pearson": fitted.pearson,
            "working": fitted.working,
            "standardized": influence.standardized,
            "studentized": influence.studentized,
            "quantile": lambda: fitted.quantile(rng),
        }
        if not isinstance(kind, str) or kind not in kinds:
            raise BayesGLMError(f"{kind!r} is not a kind of residual. {suggestion(kind, kinds)}")
        with numerical_work():
            values = kinds[kind]()
        if values.ndim == 2:
            return pd.DataFrame(values.T, self._row_labels, list(self.family.levels))
        return pd.Series(values, self._row_labels, name=kind)

    def loo(self) -> "ELPDData":
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, as `arviz.loo` returns it."""
        found = self._left_out()
        if found.caution:
            warn(found.caution)
        return found.for_arviz()

    def r2(self, prob: float = 0.95) -> pd.Series:
        """The Bayesian R² (`mean`, `sd`, `lower`, `upper`), or for a point estimate the ordinary one (`estimate`)."""
        rows, parameters = self._training("r2").rows, self._estimate.parameters
        with numerical_work():
            if self.method == "mcmc":
                return bayesian_r2(self.family, parameters, rows, prob)
            return classical_r2(self.family, parameters, rows)

    def to_arviz(self, *, draws: int | None = None, seed: Any = 0) -> "xarray.DataTree":
        """`idata` with log_likelihood, log_prior, posterior_predictive and, if the prior has draws, the prior groups.

        `draws` thins each chain to that many, for data too large to hold a value for every draw and row.
        """
        from bayesglm.checks.export import full_tree

        self._require_mcmc("to_arviz")
        rows, design = self._fitted("to_arviz").rows, self._training("to_arviz")
        with numerical_work():
            return full_tree(self._model, self._estimate, design, rows, draws, generator(seed))

    def _left_out(self) -> LeftOut:
        self._require_mcmc("loo")
        with numerical_work():
            return LeftOut.of(self.family, self._estimate, self._training("loo").rows)

    def _fitted(self, purpose: str) -> Fitted:
        rows = self._training(purpose).rows
        if not isinstance(rows, EncodedRows):
            raise BayesGLMError(
                f"{purpose} needs the rows in memory, and this fit's are in a Dask frame. "
                "Fit a sample of them, such as data.sample(frac=0.01).compute()."
            )
        return Fitted(self.family, rows, self._estimate.parameters.average())

    @property
    def _row_labels(self) -> pd.Index:
        assert self._design is not None and self._design.frame is not None
        return self._design.frame.kept_index


def _own_stream(seed: Any, fitted: Fitted) -> np.random.Generator:
    """One for each seed and set of responses.

    A stream shared by all data would bring the same accident, such as a run of high numbers, to every check of that
    many rows; and data simulated under the same seed would share its random numbers with the residuals.
    """
    responses = fitted.family.as_observed(fitted.observed)
    return np.random.default_rng([*generator(seed).integers(2**62, size=2), zlib.crc32(responses.tobytes())])
