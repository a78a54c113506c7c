"""A mixture of Student t distributions, fitted to weighted points, for proposing in a few dimensions.

The posterior of correlated group effects' variances is a curved ridge with funnels at its ends, which no single
ellipse follows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.numerics import Array, squared_norms

COMPONENTS = 10
DOF = 5.0
DEFENCE = 0.08
"""The share of a wide component, which stays put and keeps the weights bounded where the others have not been."""
EM_STEPS = 3


@dataclass(frozen=True)
class Clusters:
    """The first component is the wide one."""

    shares: Array
    centres: Array
    roots: Array

    @staticmethod
    def around(rng: np.random.Generator, size: int) -> "Clusters":
        """A start, for a density with about the moments of a standard normal."""
        shares = np.append(DEFENCE, np.full(COMPONENTS, (1 - DEFENCE) / COMPONENTS))
        centres = np.vstack([np.zeros(size), 0.8 * rng.standard_normal((COMPONENTS, size))])
        return Clusters(shares, centres, np.append(2.0, np.full(COMPONENTS, 0.8))[:, None, None] * np.eye(size))

    def draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        t = rng.standard_normal((count, size)) * np.sqrt(DOF / rng.chisquare(DOF, (count, 1)))
        return self.centres[chosen] + np.einsum("nij,nj->ni", self.roots[chosen], t)

    def _log_terms(self, z: Array) -> Array:
        """(components, points), up to a constant."""
        distances = squared_norms((z - self.centres[:, None]) @ np.linalg.inv(self.roots).mT)
        heights = np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return heights[:, None] - (DOF + z.shape[1]) / 2 * np.log(1 + distances / DOF)

    def log_density(self, z: Array) -> Array:
        terms = self._log_terms(z)
        return terms.max(axis=0) + np.log(np.exp(terms - terms.max(axis=0)).sum(axis=0))

    def refitted(self, z: Array, weights: Array) -> "Clusters":
        """By EM. Each component keeps a few points' worth of its old self, so that none collapses."""
        found, inertia = self, z.shape[1] * (weights @ weights)
        for _ in range(EM_STEPS):
            owned = special.softmax(found._log_terms(z)[1:], axis=0) * weights
            totals = owned.sum(axis=1) + inertia
            centres = (owned @ z + inertia * self.centres[1:]) / totals[:, None]
            steps = z - centres[:, None]
            scatter = (steps.mT * owned[:, None]) @ steps + inertia * self.roots[1:] @ self.roots[1:].mT
            found = Clusters(
                np.append(DEFENCE, (1 - DEFENCE) * totals / totals.sum()),
                np.vstack([self.centres[:1], centres]),
                np.vstack([self.roots[:1], np.linalg.cholesky(scatter / totals[:, None, None])]),
            )
        return found
