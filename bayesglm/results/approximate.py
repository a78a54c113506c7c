"""P(t|x) for a point estimate, where part or all of it has a closed form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results.cases import subset
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictors import posterior_mean
from bayesglm.results.tables import degrees_of_freedom, wald_freedom
from bayesglm.results.uncertainty import source, uncertain_parameters


def mixture_of(model: Model, estimate: Estimate, rows: EncodedRows) -> tuple[Mixture, str]:
    """A fit's P(t|x), and how it was found."""
    family, parameters = model.family, uncertain_parameters(model, estimate)
    words = f"averaged over {source(model, estimate)}"
    if estimate.method == "mcmc":
        return Mixture(family, parameters, rows), words
    if np.isnan(parameters.aux).any():
        raise BayesGLMError(
            "This fit leaves no degrees of freedom to estimate the noise, so only predict() applies. "
            "Refit with dispersion=, a larger penalty, or method='mcmc'."
        )
    if estimate.root is None:
        return PlugIn(family, parameters, rows), f"taken at {source(model, estimate)}"
    if estimate.effect_errors:
        return AroundPoint(family, parameters, rows, estimate), words
    dof, mean_dof = degrees_of_freedom(model, estimate), wald_freedom(model, estimate)
    if family.quadratic and estimate.method == "mle" and not model.schema.formula.marginal:
        exact = f"Student's t on {dof:,.0f} degrees of freedom" if np.isfinite(dof) else "normal, as φ is known"
        return StudentMixture(family, parameters, rows, estimate, dof, mean_dof), exact
    return PointMixture(family, parameters, rows, estimate, dof, mean_dof), words


class PlugIn(Mixture):
    """With no standard errors, the mean has no interval."""

    def mean_quantiles(self, q: Array) -> Array:
        return np.full_like(super().mean_quantiles(q), np.nan)

    def parameter(self, name: str, q: Array) -> Array:
        found = super().parameter(name, q)
        found[1:] = np.nan
        return found


@dataclass(frozen=True)
class AroundPoint(Mixture):
    """The mean is the estimate's own."""

    estimate: Estimate

    def mean(self) -> Array:
        return posterior_mean(self.family, self.estimate.parameters, self.rows)


@dataclass(frozen=True)
class PointMixture(AroundPoint):
    """The mean's interval is Wald's on the link scale, as in R."""

    dof: float
    mean_dof: float
    """Fewer than `dof` under clustered standard errors."""

    @cached_property
    def _eta_and_error(self) -> Array:
        assert self.estimate.root is not None
        coef = self.rows.basis.from_coef(self.estimate.parameters.coef[0])
        directions = self.rows.basis.from_coef(self.estimate.root[: len(self.rows.basis.order)].T)

        def both(block: Block) -> Array:
            return np.stack([self.family.main(block.predictor(coef)), np.sqrt(block.X.squared_norms(directions))])

        return self.rows.collect(both)

    def parameter(self, name: str, q: Array) -> Array:
        found = super().parameter(name, q)
        found[0] = Mixture(self.family, self.estimate.parameters, self.rows).parameter(name, q)[0]
        return found

    def mean_quantiles(self, q: Array) -> Array:
        if not self.family.mean_is_location:
            return super().mean_quantiles(q)
        eta, error = self._eta_and_error
        steps = special.stdtrit(self.mean_dof, q)[:, None] * np.sign(self.family.link.slope(eta))
        found, middle = self.family.location(eta + steps * error), self.family.location(eta)
        # An end that leaves the link's range, or passes its pole, is taken from the valid draws.
        if len(broken := np.flatnonzero(~((found - middle) * (q[:, None] - 0.5) >= 0).all(axis=0))):
            found[:, broken] = Mixture(self.family, self.parameters, subset(self.rows, broken)).mean_quantiles(q)
        return found


class StudentMixture(PointMixture):
    """Least squares, for which the mixture is exactly Student's t."""

    @cached_property
    def _location_and_scale(self) -> tuple[Array, Array]:
        (eta, error), weights = self._eta_and_error, self.rows.encoded.observed.weights
        noise = self.family.dispersion(self.estimate.parameters.aux)[0] / (1.0 if weights is None else weights)
        return eta, np.sqrt(noise + error**2)

    def logpdf(self, t: Array) -> Array:
        from scipy import stats

        return stats.t.logpdf(t, self.dof, *self._location_and_scale)

    def cdf(self, t: Array) -> Array:
        location, scale = self._location_and_scale
        return special.stdtr(self.dof, (t - location) / scale)

    def quantiles(self, q: Array) -> Array:
        location, scale = self._location_and_scale
        return location + special.stdtrit(self.dof, q)[:, None] * scale
