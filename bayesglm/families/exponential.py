from dataclasses import dataclass
from typing import Any

from bayesglm.families.exponential_family import formulas
from bayesglm.families.gamma import Gamma
from bayesglm.families.observations import Observations


@dataclass(frozen=True, repr=False)
class Exponential(Gamma):
    """Waiting times: the gamma family with shape 1."""

    name = "exponential"
    parameters = ()
    weights_repeat = False
    dispersed = False
    formulas = formulas(theta=r"-1/\mu", b=r"-\log(-\theta)", c="0", mean=r"-1/\theta", variance=r"\mu^2")

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        if observed.weights is not None:
            return super().pymc(pm, eta, {"shape": 1.0}, observed)
        return pm.Exponential, {"scale": self.link.symbolic_mean(eta, pm.math)}
