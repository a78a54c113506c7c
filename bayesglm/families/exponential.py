from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.exponential_family import formulas
from bayesglm.families.gamma import Gamma
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, log1mexp


@dataclass(frozen=True, repr=False)
class Exponential(Gamma):
    """Waiting times: the gamma family with shape 1.

    Examples
    --------
    >>> data = bg.datasets.lifetimes()
    >>> fit = bg.fit("hours ~ load", data, "exponential", link="log", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'load']
    """

    name = "exponential"
    parameters = ()
    weights_repeat = False
    dispersed = False
    formulas = formulas(theta=r"-1/\mu", b=r"-\log(-\theta)", c="0", mean=r"-1/\theta", variance=r"\mu^2")

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        return [self.predictor_slope(observed, eta, aux)]

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        if observed.weights is not None:
            return super().log_tail(observed, eta, aux, upper=upper)
        hazard = observed.y / self.expectation(eta, aux)
        return -hazard if upper else log1mexp(-hazard)

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        if observed.weights is not None:
            return None
        hazard = observed.y / (mu := self.expectation(eta, aux))
        return [(hazard if upper else -1 / special.exprel(hazard)) * self.link.slope(eta) / mu]

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        if not upper or "scale" not in given:
            return super().symbolic_log_tail(pm, distribution, given, y, upper=upper)
        return -y / given["scale"]

    def log_relative_hazard(self, eta: Array, aux: Array) -> Array | None:
        return -np.log(self.expectation(eta, aux))

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        if observed.weights is not None:
            return super().pymc(pm, eta, {"shape": 1.0}, observed)
        return pm.Exponential, {"scale": self.link.symbolic_mean(eta, pm.math)}
