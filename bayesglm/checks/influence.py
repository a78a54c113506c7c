"""Leverage, Cook's distance and the residuals that allow for leverage, as R computes them for `lm` and `glm`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.checks.residuals import Fitted
from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.leverage import ONE, row_leverage, unscaled_root
from bayesglm.model.kernel import shaped
from bayesglm.model.model import Model
from bayesglm.numerics import Array, weighted_sum
from bayesglm.results.cases import span
from bayesglm.results.uncertainty import uncertain_parameters


@dataclass(frozen=True)
class Influence:
    """Under a prior, the posterior's variance of η stands where the MLE has its sampling variance."""

    model: Model
    estimate: Estimate
    fitted: Fitted

    @cached_property
    def dispersion(self) -> float:
        """Averaged on its own scale, as the variance of η is."""
        return self.fitted.dispersion and float(self.model.family.dispersion(self.estimate.parameters.aux).mean())

    def _directions(self) -> tuple[Array, list[Array]]:
        """Changes in the working coefficients and the group effects, whose squares add up to their covariance / φ."""
        family, rows, parameters = self.model.family, self.fitted.rows, self.estimate.parameters
        size = parameters.coef[0].size
        if parameters.groups:
            parameters = uncertain_parameters(self.model, self.estimate)
        elif self.estimate.method == "mle" and not self.model.schema.formula.marginal:
            root = unscaled_root(family, rows, rows.basis.from_coef(parameters.coef[0]), self.fitted.aux)
            return shaped(family, root[:size].T), []
        elif self.estimate.method != "mcmc":
            if self.estimate.root is None:
                raise BayesGLMError("Leverage needs standard errors, and this model is too wide to have them.")
            return rows.basis.from_coef(shaped(family, self.estimate.root[:size].T)) / np.sqrt(self.dispersion), []
        scale = np.sqrt(self.dispersion * (len(parameters) - 1))
        coef, *effects = (
            (values - values.mean(axis=0)) / scale
            for values in (rows.basis.from_coef(parameters.coef), *parameters.effects)
        )
        return (coef if effects else shaped(family, np.linalg.qr(coef.reshape(-1, size), mode="r"))), effects

    @cached_property
    def leverage(self) -> Array:
        fitted, (coef, effects) = self.fitted, self._directions()

        def of_block(block: Block) -> Array:
            moves = block.without_offsets().predictor(coef, effects)
            if (history := block.history) and history.known:  # those of the innovations
                before = history.known.block(history.layout, fitted.rows.basis, history.places[0])
                a = history.timeline.over(fitted.point.hyper["serial"][0], history.gaps[0])
                moves -= a * before.without_offsets().predictor(coef, effects)
                block = replace(block, observed=fitted.observed.take(span(block)))
            return row_leverage(fitted.family, block, fitted.eta_of(block), fitted.aux, moves)

        found = fitted.rows.collect(of_block, int(np.prod(coef.shape[:-1])))
        return np.where(found > ONE, 1.0, found)

    @cached_property
    def _left(self) -> Array:
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @cached_property
    def _coefficients(self) -> float:
        """Their effective number."""
        return float(weighted_sum(self.leverage, self.fitted.observed.frequency))

    @cached_property
    def _squares(self) -> Array:
        """Of the Pearson residuals. An ordinal row has one linear predictor, and so one residual, for all classes."""
        fitted, observed = self.fitted, self.fitted.observed
        if fitted.family.linear_in_weights and not fitted.family.ordered:
            return fitted.chi_squares(observed.y) / fitted.family.predictor_count
        if observed.censoring is not None:  # as in `score_squares`
            return fitted.deviance() ** 2
        return fitted.working() * fitted.score(observed.y)

    def cooks_distance(self) -> Array:
        return self._squares * self.leverage / (self._left**2 * self.dispersion * self._coefficients)

    def standardized(self) -> Array:
        return self.fitted.deviance() / np.sqrt(self.dispersion * self._left)

    def studentized(self) -> Array:
        """An estimated φ is estimated again without the row."""
        deviance, frequency = self.fitted.deviance(), self.fitted.observed.frequency
        squares, phi = deviance**2 + self.leverage * self._squares / self._left, self.model.dispersion or 1.0
        if self.model.family.dispersed and (self.model.dispersion is None or self._plug_in):
            freedom = weighted_sum(np.ones(len(deviance)), frequency) - self._coefficients - 1
            phi = (weighted_sum(deviance**2, frequency) - deviance**2 / self._left) / freedom
        return np.copysign(np.sqrt(squares / phi), deviance)

    @property
    def _plug_in(self) -> bool:
        return self.model.priors is not None and self.model.priors.plug_in
