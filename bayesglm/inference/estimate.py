"""What every method returns: plain data, which a fit wraps and a file stores."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bayesglm.inference.convergence import Convergence
from bayesglm.inference.statistics import Statistics
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array

type Method = Literal["mcmc", "map", "mle"]


@dataclass(frozen=True)
class Estimate:
    method: Method
    algorithm: str
    parameters: Parameters
    """Every draw, chain by chain, or a point estimate as one draw."""
    chains: int = 1
    root: Array | None = None
    """For a point estimate: root·rootᵀ is the covariance of the flattened coefficients followed by aux."""
    covariance: str | None = None
    """The name of a robust covariance, if `root` is of one."""
    clusters: int | None = None
    """How many there are, if that covariance is clustered."""
    statistics: Statistics | None = None
    """MCMC leaves them until they are asked for, since they take a pass over the rows."""
    sample_stats: dict[str, Array] = field(default_factory=dict)
    """Each is (chains, draws), under ArviZ's name for it."""
    convergence: Convergence | None = None
    history: Array | None = None
    """The loss after each pass of a gradient optimiser."""
    cautions: tuple[str, ...] = ()
    """What the user is warned of when fitting, and again in the printed fit."""

    def thinned(self, draws: int) -> "Estimate":
        """With at most so many draws in each chain, evenly spaced. `convergence` is still that of them all."""
        length = len(self.parameters) // self.chains
        kept = np.arange(1, min(draws, length) + 1) * length // min(draws, length) - 1
        parameters = self.parameters.take((length * np.arange(self.chains)[:, None] + kept).ravel())
        statistics = {name: values[:, kept] for name, values in self.sample_stats.items()}
        return replace(self, parameters=parameters, sample_stats=statistics)
