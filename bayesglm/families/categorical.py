from dataclasses import dataclass
from typing import Any

from bayesglm.families.classes import Classes
from bayesglm.families.multinomial import Multinomial
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array


@dataclass(frozen=True, repr=False)
class Categorical(Multinomial):
    """One of several unordered classes: the multinomial with one trial.

    Examples
    --------
    >>> data = bg.datasets.commutes()
    >>> fit = bg.fit("mode ~ distance", data, "categorical", method="mle")
    >>> list(fit.params.index)
    ['bus|Intercept', 'bus|distance', 'car|Intercept', 'car|distance']
    """

    name = "categorical"
    has_trials = False
    formulas = Classes.formulas

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        self._require_one_column(response, values)
        return Observations(self._indicators(values), None, weights, frequency)

    def as_observed(self, observed: Observations) -> Array:
        return observed.y.argmax(axis=0)

    def pymc(self, pm: Any, eta: Any, own: Any, observed: Observations) -> tuple[Any, dict[str, Any]]:
        return pm.Categorical, {"logit_p": self._pymc_logits(pm, eta)}
