"""The record of a fit, which every function from here on takes and `Fit` wraps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.data.columns import Labels
from bayesglm.data.table import is_dask
from bayesglm.design.design import Design, NewRows, new_rows
from bayesglm.design.learning import Tally
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.statistics import Statistics, fit_statistics
from bayesglm.model.model import Model
from bayesglm.numerics import Array, weighted_sum
from bayesglm.results.predictors import series_log_likelihood
from bayesglm.results.series import in_series, with_history
from bayesglm.runtime import numerical_work


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    model: Model
    estimate: Estimate
    tally: Tally
    design: Design | None
    """None if the fit was saved without its rows."""

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def method(self) -> str:
        return self.estimate.method

    @cached_property
    def scalars(self) -> tuple[list[str], Array, int]:
        return self.model.scalars(self.estimate.parameters)

    @cached_property
    def statistics(self) -> Statistics:
        if self.estimate.statistics is not None:
            return self.estimate.statistics
        design, point = self.training("Goodness of fit"), self.estimate.parameters.average()
        with numerical_work():
            nobs = design.rows.without_predictors().sum(lambda b: weighted_sum(np.ones(len(b)), b.observed.frequency))
            coefficients = np.nan if self.model.schema.formula.marginal else point.coef.size
            found = fit_statistics(design, self.model, point, float(nobs), coefficients)
            if (rows := in_series(self.model.schema, design.rows)) is design.rows:
                return found
            return replace(found, loglik=float(series_log_likelihood(self.family, point, rows)[0]))

    def rows_in_series(self, new: Any, **options: Any) -> NewRows:
        """`rows`, with their history in any series."""
        found, schema = self.rows(new, **options), self.model.schema
        if not (schema.timeline and schema.formula.serial and schema.formula.serial.name in found.rows.encoded.values):
            return found
        purpose = f"Unless groups=False, predicting with '{schema.formula.serial.name}'"
        known: Any = None if schema.timeline.latent else self.training(purpose).rows
        with numerical_work():
            return replace(found, rows=with_history(schema, found.rows, known))

    def rows(self, new: Any, **options: Any) -> NewRows:
        """Of `new`, or of the training data if it is None. The options are those of `new_rows`."""
        if new is None:
            frame = self.training("Predicting without new data").frame
            if frame is None:
                raise BayesGLMError("This fit's rows are in a Dask frame. Pass the rows that you want, as `new`.")
            if not self.model.schema.functions:
                # Text is far quicker to read back as a factor. Only a user's function could tell the difference.
                text = {k: replace(v, declared=True) for k, v in frame.columns.items() if isinstance(v, Labels)}
                frame = replace(frame, columns=frame.columns | text)
            new = frame.to_pandas()
            options |= {role: getattr(frame, role) for role in ("weights", "frequency") if options.get(role) is None}
        elif is_dask(new):
            raise BayesGLMError(
                "Only predict() and classify() take a Dask frame. Pass a sample, such as data.head(1000)."
            )
        with numerical_work():
            return new_rows(self.model.schema, self.family, new, **options)

    def training(self, purpose: str) -> Design:
        if self.design is None:
            raise BayesGLMError(f"{purpose} needs the training rows, and this fit was saved without them.")
        return self.design

    def require_mcmc(self, purpose: str) -> None:
        if self.method != "mcmc":
            raise BayesGLMError(
                f"{purpose} needs a posterior, but this fit used method='{self.method}'. Refit with 'mcmc'."
            )

    def require_observed(self, purpose: str) -> None:
        if self.estimate.pooling:
            raise BayesGLMError(
                f"{purpose} needs observed rows, but this fit pools imputed ones, which were drawn in the light of "
                "every response. Score it on held-out rows, with score(new) or compare(fits, new)."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "scalars"}
