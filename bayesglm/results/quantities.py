"""What is averaged over rows: a quantity that follows from each row's linear predictors, under each draw."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from bayesglm.design.rows import Block, add_up
from bayesglm.families import Family
from bayesglm.families.links import IDENTITY, LOG, LOGIT, Link
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.results.logged import LoggedResponse

STEP = 1e-4
"""In a linear predictor, for the derivatives of classes' probabilities."""
NORMAL_REACH = 5.0
MAX_SD = 30.0
"""Quadrature's nodes stop multiplying at this sd of the group effects."""
MIN_SOBOL_PAIRS = 32


@dataclass(frozen=True)
class MeanResponse:
    """E[y]. `eta` is (draws, predictors, rows), and there is an output for each class, or else one.

    The mean is over the distribution of the effects of the block's groups, which η must lack.
    """

    family: Family

    @property
    def linear(self) -> bool:
        return self.family.link == IDENTITY and self.family.mean_is_location and not self.family.constrained

    @property
    def outputs(self) -> tuple[Any, ...]:
        """Their names, if there are several."""
        return self.family.levels if self.family.support == "classes" else ()

    @property
    def is_probability(self) -> bool:
        return bool(self.family.levels) or self.family.link.is_cdf

    @property
    def link(self) -> Link | None:
        """The one that `scale="link"` applies."""
        return None if self.outputs else self.family.link

    @property
    def interval_link(self) -> Link | None:
        """One that keeps a Wald interval within the quantity's range."""
        if self.link is not None and not self.family.constrained:
            return self.link
        return LOGIT if self.is_probability else None

    @property
    def counts_intercept(self) -> bool:
        return True

    def values(self, block: Block, eta: Array, parameters: Parameters) -> Array:
        """(draws, outputs, rows)."""
        spread, nodes, weights = self._quadrature(block, parameters)
        if spread is None:
            return self._mean(eta, parameters.aux)
        means = (self._mean(eta + np.tensordot(node, spread, 1), parameters.aux) for node in nodes)
        return add_up(weight * mean for weight, mean in zip(weights, means, strict=True))

    def derivatives(self, block: Block, eta: Array, point: Parameters) -> Array:
        """In η, at one draw: (outputs, predictors, rows)."""
        if not self._of_main_alone:
            steps = STEP * np.eye(eta.shape[1])[..., None]
            changes = [self.values(block, eta + s, point) - self.values(block, eta - s, point) for s in steps]
            return np.stack(changes, axis=2)[0] / (2 * STEP)
        spread, nodes, weights = self._quadrature(block, point)
        at = eta[None] if spread is None else eta + np.tensordot(nodes, spread, 1)
        slopes = np.zeros_like(eta)
        slopes[:, 0] = np.tensordot(np.ones(1) if spread is None else weights, self.family.link.slope(at[:, :, 0]), 1)
        return slopes

    def _mean(self, eta: Array, aux: Array) -> Array:
        mean = self.family.expectation(self.family.unstacked(eta), aux)
        return mean.reshape(len(eta), -1, eta.shape[-1])

    def _spread(self, block: Block, parameters: Parameters) -> Array:
        """How η moves with each standard normal behind the group effects: (normals, draws, predictors, rows)."""
        draws, predictors, formulas = len(parameters), self.family.predictor_count, np.eye(1 + len(block.others))
        return np.concatenate(
            [
                np.moveaxis(term.cholesky.reshape(draws, predictors, len(group.columns), -1), -1, 0)
                @ group.columns
                * formulas[group.predictor, :, None]
                for term, group in zip(parameters.groups, block.groups, strict=True)
            ]
        )

    @property
    def _of_main_alone(self) -> bool:
        """Whether the quantity is the inverse link of one predictor."""
        return self.family.mean_is_location

    def _quadrature(self, block: Block, parameters: Parameters) -> tuple[Array | None, Array, Array]:
        """How η moves with each of some standard normals, and the nodes and weights that integrate over them.

        A linear mean needs none. Where a link limits η, normal effects cross the limit and there is no mean over
        groups, so the median group stands for the population.
        """
        if not block.groups or self.linear or self.family.constrained:
            return None, np.zeros(0), np.zeros(0)
        spread = self._spread(block, parameters)
        if spread.shape[2] > 1 and not self._of_main_alone:
            return spread, *_sobol_rule(len(spread))
        sd = np.sqrt((spread**2).sum(axis=0, keepdims=True))
        return sd, *_trapezoid_rule(min(float(sd.max(initial=0)), MAX_SD), bounded=self.family.link.is_cdf)


@dataclass(frozen=True)
class LinearPredictor(MeanResponse):
    """η, with an output for each predictor if there are several."""

    linear = True
    is_probability = False
    link = IDENTITY
    interval_link = None

    @property
    def outputs(self) -> tuple[Any, ...]:
        return self.family.predictor_names

    @property
    def counts_intercept(self) -> bool:
        """Cutpoints are reported with the intercept in them."""
        return not self.family.absorbs_intercept

    def values(self, block: Block, eta: Array, parameters: Parameters) -> Array:
        return eta[:, : self.family.predictor_count]

    def derivatives(self, block: Block, eta: Array, point: Parameters) -> Array:
        return np.eye(self.family.predictor_count, eta.shape[1])[..., None] * np.ones(eta.shape[-1])


@dataclass(frozen=True)
class ClassScore(MeanResponse):
    """The mean of a number given to each class, such as its rating."""

    scores: Array = field(kw_only=True)

    linear = False
    outputs = ()
    link = None

    @property
    def is_probability(self) -> bool:
        return set(self.scores) == {0, 1}

    def _mean(self, eta: Array, aux: Array) -> Array:
        return (self.scores @ super()._mean(eta, aux))[:, None]


@dataclass(frozen=True)
class OriginalMean(MeanResponse):
    """E[y], where the response is a logarithm of y."""

    logged: LoggedResponse = field(kw_only=True)

    linear = _of_main_alone = False
    link = None

    @property
    def interval_link(self) -> Link | None:
        return None if self.logged.shift else LOG

    def values(self, block: Block, eta: Array, parameters: Parameters) -> Array:
        if self.family.modelled:
            return super().values(block, eta, parameters)
        between: Array | float = 0.0
        if block.groups:
            between = (self._spread(block, parameters) ** 2).sum(axis=0)
        return self.logged.mean((eta + self.logged.factor * between / 2)[:, 0], parameters.aux)[:, None]

    def derivatives(self, block: Block, eta: Array, point: Parameters) -> Array:
        if self.family.modelled:
            return super().derivatives(block, eta, point)
        return self.logged.factor * (self.values(block, eta, point) + self.logged.shift)

    def _mean(self, eta: Array, aux: Array) -> Array:
        return self.logged.mean(eta, aux)[:, None]


def _trapezoid_rule(sd: float, *, bounded: bool) -> tuple[Array, Array]:
    """Its error falls exponentially once the steps resolve both the normal and the link, and it needs fewer nodes than
    Gauss-Hermite's for a large sd. A mean that grows as exp(sd·z) has its mass near z = sd."""
    step = 1 / np.hypot(1, sd)
    nodes = step * np.arange(-np.ceil(NORMAL_REACH / step), (NORMAL_REACH + sd * (not bounded)) / step + 1)
    return nodes[:, None], special.softmax(-(nodes**2) / 2)


@lru_cache(maxsize=8)
def _sobol_rule(dimensions: int) -> tuple[Array, Array]:
    """Opposite pairs of quasi-random normals, whose covariance is made exactly the identity."""
    from scipy.stats import qmc

    pairs = max(MIN_SOBOL_PAIRS, 4 * dimensions)
    half = special.ndtri(qmc.Sobol(dimensions, rng=0).random_base2(int(np.ceil(np.log2(pairs)))))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
