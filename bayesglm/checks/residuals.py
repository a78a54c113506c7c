"""The training rows at one value of the parameters, and their residuals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Binomial, Family, Observations
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled, weighted_sum
from bayesglm.results.cases import span
from bayesglm.results.predictors import Predictor

MIN_TAIL = 1e-15
"""A cdf cannot tell smaller upper tails apart, so quantile residuals stop at about ±8."""


@dataclass(frozen=True)
class Fitted:
    family: Family
    rows: EncodedRows
    point: Parameters
    """One draw."""

    @property
    def observed(self) -> Observations:
        """Correlated errors are weighted by what their past leaves of their variance, so residuals are innovations."""
        return self.rows.encoded.observed if self.rows.encoded.history is None else self._given_the_past[0]

    @cached_property
    def _given_the_past(self) -> tuple[Observations, Array]:
        block, eta = Predictor(self.point, self.rows.basis).in_series(self.rows.whole())
        return replace(block.observed, weights=np.ravel(block.observed.weights)), eta[0]  # type: ignore[arg-type]

    @property
    def aux(self) -> Array:
        return self.point.aux[0]

    @cached_property
    def eta(self) -> Array:
        if self.rows.encoded.history is not None:
            return self._given_the_past[1]
        coef, effects = self.rows.basis.from_coef(self.point.coef[0]), [values[0] for values in self.point.effects]
        return self.rows.collect(lambda block: block.predictor(coef, effects))

    @cached_property
    def mean(self) -> Array:
        return self.family.expectation(self.eta, self.aux)

    @property
    def dispersion(self) -> float:
        if np.isnan(phi := float(self.family.dispersion(self.aux)[0])):
            raise BayesGLMError(
                "This needs the dispersion φ, and the fit leaves no degrees of freedom to estimate it. "
                "Refit with dispersion=, a larger penalty, or method='mcmc'."
            )
        return phi

    def eta_of(self, block: Block) -> Array:
        return self.eta[..., span(block)]

    def pearson(self) -> Array:
        """Not divided by √φ, as in R."""
        errors, variance = (
            self.family.shares(self.observed.y) - self.mean,
            self.family.row_variance(self.observed, self.eta, self.aux),
        )
        return np.where(errors == 0, 0.0, errors * np.sqrt(scaled(1 / variance, self.observed.precision)))

    def chi_squares(self, y: Array) -> Array:
        """Each row's part of Pearson's χ² if its response were `y`, at φ = 1."""
        errors = self.family.shares(y) - self.mean
        variance = self.mean if errors.ndim == 2 else self.family.row_variance(self.observed, self.eta, self.aux)
        squares = np.atleast_2d(np.where(errors == 0, 0.0, errors**2 / variance)).sum(axis=0)
        return scaled(squares, self.observed.precision)

    def score_squares(self) -> float:
        """Pearson's χ² in an exponential family. With heavy tails it stays near the rows' number, where χ² does not."""
        if self.family.linear_in_weights:
            return float(self.chi_squares(self.observed.y).sum())
        if self.observed.censoring is not None:  # a row that is censored early has almost no information to divide by
            return float(self.rows.count)
        return float(self.working() @ self.score(self.observed.y))

    def deviance(self) -> Array:
        """Unordered classes give them no sign."""
        family, y = self.family, self.observed.y
        size = np.sqrt(family.deviance(self.observed, self.eta, self.aux))
        if family.predictor_names:
            return size
        if self.observed.censoring is not None:
            return size * np.sign(self.score(y))
        return size * np.sign(family.score(y, self.eta, self.aux) if self.mean.ndim == 2 else y - self.mean)

    def working(self) -> Array:
        if self.family.predictor_names:
            raise BayesGLMError("Unordered classes have no working residuals. Use 'response', 'pearson' or 'quantile'.")
        return self.score(self.observed.y) / self.family.main_information(self.observed, self.eta, self.aux)

    def score(self, y: Array) -> Array:
        """In the main formula's η, of one occurrence of each row if its response were `y`, at φ = 1."""
        return self.family.main(
            self.family.weighted_score(replace(self.observed, y=y, frequency=None), self.eta, self.aux)
        )

    def quantile(self, rng: np.random.Generator) -> Array:
        """Randomised quantile residuals (Dunn and Smyth, 1996), which are standard normal if the model is right."""
        family, phi = self.family, self.dispersion
        if family.quadratic:
            return self.pearson() / np.sqrt(phi)
        y, eta = self.observed.y, self.eta
        if family.predictor_names:
            # Counts of several classes have no cdf, but any one class's count has.
            commonest = weighted_sum(self.mean, self.observed.mass).argmax()
            family, y, eta = Binomial(), y[commonest], special.logit(self.mean[commonest])
        lower, upper = family.cdf_ends(replace(family.once(self.observed), y=y), eta, self.aux)
        return special.ndtri(np.clip(lower + rng.random(len(upper)) * (upper - lower), MIN_TAIL, 1 - MIN_TAIL))
