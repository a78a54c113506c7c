from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.families.binomial import LOGIT_THIRD_DERIVATIVE
from bayesglm.families.classes import Classes, draw_classes, with_reference
from bayesglm.families.links import LOGIT
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, scaled, summed_logs


@dataclass(frozen=True, repr=False)
class Multinomial(Classes):
    """Counts of several unordered classes, `cbind(a, b, c) ~ ...`, by softmax against the first.

    Examples
    --------
    >>> data = bg.datasets.germination()
    >>> fit = bg.fit("cbind(sprouted, sown - sprouted) ~ temperature", data, "multinomial", method="mle")
    >>> list(fit.params.index)
    ['sown - sprouted|Intercept', 'sown - sprouted|temperature']
    """

    name = "multinomial"
    links = (LOGIT,)
    has_trials = True
    formulas = Classes.formulas | {
        "T(y)": r"(y_2, \dots, y_K) / m",
        r"a(\phi)": r"\phi = 1/m",
        r"c(y, \phi)": r"\log\frac{m!}{\prod_k y_k!}",
    }

    @property
    def link_formula(self) -> dict[str, str]:
        return {r"\eta_k": r"\theta_k"}

    @property
    def predictor_names(self) -> tuple[str, ...]:
        return tuple(str(level) for level in self.levels[1:])

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        if values.ndim == 1:
            raise BayesGLMError(
                f"The multinomial family needs a column of counts for each class, as in cbind(a, b, c). "
                f"For one column of labels such as '{response}', use family='categorical'."
            )
        self._require(response, values, (values < 0) | (values != np.floor(values)), "whole counts of zero or more")
        trials = values.sum(axis=0)
        return Observations(values / np.maximum(trials, 1), trials, weights, frequency)

    def from_numbers(self, t: Array) -> Array:
        return self._indicators(t)

    def as_numbers(self, y: Array) -> Array:
        return y.argmax(axis=-2)

    def expectation(self, eta: Array, aux: Array) -> Array:
        odds = with_reference(eta, -2)
        if not eta.max(initial=0) < 80:
            odds -= odds.max(axis=-2, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        top = eta.max(axis=-2, initial=0)
        return (y[..., 1:, :] * eta).sum(axis=-2) - top - np.log(np.exp(-top) + np.exp(eta - top[..., None, :]).sum(-2))

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if eta.max(initial=0) > 74:  # with 200 classes, the sum is then within e⁸⁰
            return super().kernel_sum(observed, eta, aux)
        linear = eta.reshape(*eta.shape[:-2], -1) @ observed.weighted_y[1:].ravel()
        return linear - summed_logs(np.exp(eta, out=eta).sum(axis=-2, initial=1), observed.mass)

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        return (y - self.expectation(eta, aux))[..., 1:, :]

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        mu = self.expectation(eta, aux)[1:]
        return mu[:, None] * (np.eye(len(mu))[..., None] - mu)

    @property
    def bounded_contrasts(self) -> Array:
        """Each class's predictor, less the average of them all."""
        return (np.eye(len(self.levels)) - 1 / len(self.levels))[:, 1:]

    def cubic_bound(self, y: Array, eta: Array, aux: Array, reach: Array, radius: float) -> Array | None:
        # The derivative is the third central moment of a random class's step. For a given range, that is greatest on
        # two points, as in a logit; and it is at most range³ times the chance of leaving any one class.
        span = np.partition(reach, -2, axis=0)[-2:].sum(axis=0)
        others = 1 - self.expectation(eta, aux).max(axis=0) + np.finfo(float).eps
        return np.minimum(others * np.exp(radius * span), LOGIT_THIRD_DERIVATIVE) * span**3

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        if observed.trials is None:
            return np.zeros(observed.y.shape[-1])
        return scaled(self.c(np.swapaxes(observed.y, -1, -2), 1 / observed.trials), observed.weights)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return special.xlogy(y, y).sum(axis=-2)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        shares = average if average.all() else average * mass + 0.5
        return np.log(shares[1:] / shares[0]), np.zeros(0)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if observed.trials is not None and (observed.trials != 1).any():
            raise BayesGLMError("Counts of several classes have no order, and so no cdf. Use logpdf() or sample().")
        up_to_y = np.flip(np.cumsum(np.flip(observed.y, -2), axis=-2), -2)
        return (up_to_y * self.expectation(eta, aux)).sum(axis=-2)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        mu = self.expectation(eta, aux)
        if precision is None:
            return self._indicators(draw_classes(rng, mu))
        return np.swapaxes(rng.multinomial(precision.astype(np.int64), np.swapaxes(mu, -1, -2)), -1, -2) / precision

    def _pymc_logits(self, pm: Any, eta: Any) -> Any:
        return pm.math.concatenate([pm.math.zeros_like(eta[:, :1]), eta], axis=1)

    def pymc(self, pm: Any, eta: Any, own: Any, observed: Observations) -> tuple[Any, dict[str, Any]]:
        trials = 1 if observed.trials is None else observed.trials.astype(np.int64)
        return pm.Multinomial, {"n": trials, "p": pm.math.softmax(self._pymc_logits(pm, eta), axis=1)}
