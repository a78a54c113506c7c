"""What every method returns: plain data, which a fit wraps and a file stores."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import sparse

from bayesglm.inference.convergence import Convergence
from bayesglm.inference.statistics import Statistics
from bayesglm.model.model import GroupParameters, Parameters
from bayesglm.numerics import Array

type Method = Literal["mcmc", "map", "mle"]


@dataclass(frozen=True)
class EffectErrors:
    """The normal approximation to a point estimate's group effects, which run term by term and level by level."""

    moves: Array
    """(effects, columns of `Estimate.root`): how they follow the parameters."""
    variances: Array
    """With the parameters held."""
    factor: sparse.csc_array
    """The lower factor of the precision of standardised effects, with the parameters held."""
    scales: tuple[tuple[int, Array], ...]
    """For each term: its first place among those, and the matrix that takes a level's to its effects."""

    def _scaling(self, groups: tuple[GroupParameters, ...]) -> sparse.csr_array:
        parts = [
            sparse.kron(sparse.eye_array(group.effects.shape[1]), scale)
            @ sparse.eye_array(size, len(self.moves), k=first)
            for group, (first, scale) in zip(groups, self.scales, strict=True)
            for size in [group.effects[0].size]
        ]
        return sparse.vstack(parts, format="csr")

    def draw(self, groups: tuple[GroupParameters, ...], z: Array) -> Array:
        """From standard normals shaped (effects, draws), with the parameters held."""
        from scipy.sparse.linalg import spsolve_triangular

        return self._scaling(groups) @ spsolve_triangular(self.factor.T, z, lower=False)

    def along(self, groups: tuple[GroupParameters, ...], gradients: Array) -> Array:
        """The transpose of `draw`: how sums with these (effects, sums) weights move with each normal."""
        from scipy.sparse.linalg import spsolve_triangular

        return spsolve_triangular(self.factor, self._scaling(groups).T @ gradients)


@dataclass(frozen=True)
class Pooling:
    """How an estimate was put together from fits to several imputed tables."""

    tables: int
    missing_information: Array
    """For each scalar: the share of its variance that is owed to the missing values."""
    within: int = 0
    """The first so many columns of `Estimate.root` give the variance within a table, and the rest that between them."""
    imputed: dict[str, int] = field(default_factory=dict)
    """How many values of each column were imputed here. It is empty for tables that were imputed elsewhere."""


@dataclass(frozen=True)
class Estimate:
    method: Method
    algorithm: str
    parameters: Parameters
    """Every draw, chain by chain, or a point estimate as one draw."""
    chains: int = 1
    root: Array | None = None
    """For a point estimate: root·rootᵀ is the covariance of the flattened coefficients followed by aux, and then
    by each group term's flattened Cholesky factor, and by any smooths' sds."""
    restricted: bool = False
    """Whether an MLE is REML."""
    effect_errors: EffectErrors | None = None
    growth: Array | None = None
    """(directions, columns, columns), over the first columns of `root`: how the coefficients' covariance changes with a
    standard error of the variances. Satterthwaite's degrees of freedom follow from it."""
    freedom: Array | None = None
    """For a point estimate: how much of a degree of freedom each coefficient uses."""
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
    on_bounds: tuple[str, ...] = ()
    """The coefficients whose MAP lies on a bound of their prior."""
    pooling: Pooling | None = None
    cautions: tuple[str, ...] = ()
    """What the user is warned of when fitting, and again in the printed fit."""

    def thinned(self, draws: int) -> Estimate:
        """With at most so many draws in each chain, evenly spaced. `convergence` is still that of them all."""
        length = len(self.parameters) // self.chains
        kept = np.arange(1, min(draws, length) + 1) * length // min(draws, length) - 1
        parameters = self.parameters.take((length * np.arange(self.chains)[:, None] + kept).ravel())
        statistics = {name: values[:, kept] for name, values in self.sample_stats.items()}
        return replace(self, parameters=parameters, sample_stats=statistics)
