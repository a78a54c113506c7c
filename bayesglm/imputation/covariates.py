"""The model of one predictor given the others, which proposes its missing values. It never sees the response."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, StoredRows
from bayesglm.families import Categorical, Observations
from bayesglm.inference.optimize.mode import ROUGH
from bayesglm.inference.optimize.newton import inverse_root, maximise
from bayesglm.model.density import Adjusted, Likelihood
from bayesglm.model.kernel import RowKernel
from bayesglm.model.normaliser import Normaliser
from bayesglm.numerics import Array

RIDGE = 0.25
"""The prior precision of a standardised slope, over the noise's: it only settles what the rows leave open."""
MIN_LOG_GAIN = 3.0
"""In log likelihood, for a column to be modelled by its logarithm."""


@dataclass(frozen=True)
class Scale:
    """On which a numeric column is nearest to normal, standardised: itself, or log(itself + `shift`)."""

    shift: float | None
    mean: float
    sd: float

    @staticmethod
    def of(observed: Array) -> Scale:
        if observed.min() >= 0 and np.ptp(observed):
            shift = 0.0 if observed.min() else float(observed[observed > 0].min())
            logs = np.log(observed + shift)
            if len(logs) * (np.log(observed.std() / logs.std()) - logs.mean()) > MIN_LOG_GAIN:
                return Scale(shift, logs.mean(), logs.std())
        return Scale(None, observed.mean(), observed.std() or 1.0)

    def inward(self, values: Array) -> Array:
        return ((values if self.shift is None else np.log(values + self.shift)) - self.mean) / self.sd

    def outward(self, z: Array) -> Array:
        values = self.mean + self.sd * z
        return values if self.shift is None else np.maximum(np.exp(values) - self.shift, 0)


@dataclass
class Linear:
    """A normal regression with an intercept for each level of the grouping factors, by Gibbs sampling."""

    groups: list[Array]
    weights: Array
    effects: dict[int, Array] = field(default_factory=dict)
    variances: dict[int, float] = field(default_factory=dict)

    def draw(self, features: Array, z: Array, rng: np.random.Generator) -> tuple[Array, float]:
        """Each row's mean, and the sd about it, under a new draw of the parameters."""
        weights, rest = self.weights, z - sum(each[self.groups[k]] for k, each in self.effects.items())
        root = inverse_root((features * weights) @ features.T + RIDGE * np.eye(len(features)))
        pull = (features @ (weights * rest)) @ root
        sd = np.sqrt((weights @ rest**2 - pull @ pull + 1e-6) / rng.chisquare(max(weights.sum() - 1, 1)))
        rest = rest - (root @ (pull + sd * rng.standard_normal(len(pull)))) @ features
        for k, codes in enumerate(self.groups):
            rest += self.effects[k][codes] if k in self.effects else 0
            precision = np.bincount(codes, weights) / sd**2 + 1 / self.variances.get(k, 1.0)
            own = np.bincount(codes, weights * rest) / sd**2 + np.sqrt(precision) * rng.standard_normal(len(precision))
            self.effects[k] = own = own / precision
            self.variances[k] = (own @ own + 0.01) / rng.chisquare(len(own))
            rest -= own[codes]
        return z - rest, float(sd)


@dataclass
class Softmax:
    """A softmax regression, drawn from the normal approximation at its mode."""

    classes: int
    groups: list[Array]
    weights: Array
    mode: Array | None = None

    def draw(self, features: Array, codes: Array, rng: np.random.Generator) -> Array:
        """Each row's log chances, as (classes, rows), under a new draw of the parameters."""
        y = (codes == np.arange(self.classes)[:, None]).astype(float)
        features = np.vstack([features, *(self._among_others(y[1:], group) for group in self.groups)])
        family = Categorical(levels=tuple(range(self.classes)))
        rows = StoredRows(Block(Matrix(features), Observations(y, frequency=self.weights)))
        likelihood = Likelihood(family, RowKernel(family, rows, len(features)), Normaliser(family, rows))
        zero = np.zeros((self.classes - 1) * len(features))
        ridge = RIDGE * np.tile(np.where(np.arange(len(features)), 1, 0.1), self.classes - 1)
        found = maximise(Adjusted(likelihood, zero, zero, ridge), zero if self.mode is None else self.mode, 20 * ROUGH)
        self.mode = found.best
        coef = found.best + inverse_root(found.information) @ rng.standard_normal(len(zero))
        return special.log_softmax(np.insert(coef.reshape(self.classes - 1, -1) @ features, 0, 0, axis=0), axis=0)

    def _among_others(self, y: Array, group: Array) -> Array:
        """How much commoner each class is in the other rows of a row's group, which stands for a group effect."""
        centred = y - (y @ self.weights / self.weights.sum())[:, None]
        sums = np.array([np.bincount(group, self.weights * each) for each in centred])
        return 4 * (sums[:, group] - centred) / (np.bincount(group, self.weights)[group] + 1)
