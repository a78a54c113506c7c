"""Coefficients standardised given a learned prior's scales, which straightens the funnel that no normal fits."""

import numpy as np
from scipy import linalg

from bayesglm.inference.problem import Problem
from bayesglm.model.model import Parameters
from bayesglm.model.unconstrained import Unconstrained
from bayesglm.numerics import Array
from bayesglm.priors.resolved import Shrinkage

OTHER_PRIORS = 0.01
"""Of each coefficient's posterior precision. It stands for their priors, and keeps every precision positive."""


class Funnel:
    """By their Gaussian conditional under a quadratic likelihood. Any such map is exact, given its Jacobian."""

    def __init__(self, problem: Problem, space: Unconstrained, draws: Parameters) -> None:
        part, mean, size = space.priors.learned, draws.average(), draws.coef[0].size
        assert part is not None and isinstance(part.prior, Shrinkage)
        self.space, self.prior, self.family = space, part.prior, problem.family
        main = problem.model.by_formula(np.arange(size).reshape(draws.coef.shape[1:]))[0]
        self.places = main[..., int(problem.model.schema.layout.intercept) :].ravel()[part.places]
        steps = problem.design.rows.basis.from_coef(np.eye(size).reshape(size, *draws.coef.shape[1:])).reshape(size, -1)
        self.centre = mean.coef.ravel()
        _, pull, information = problem.kernel.curvature(self.centre @ steps, mean.aux[0], True)
        self.pull, self.information = steps @ pull[:size], steps @ information[:size, :size] @ steps.T
        self.floor = OTHER_PRIORS / draws.coef.reshape(len(draws), -1).var(axis=0)

    def moved(self, vectors: Array, *, inward: bool) -> tuple[Array, Array]:
        """With their coefficients standardised, or back again; and the log Jacobian of the way back."""
        values, size = self.space.parameters(vectors)[0], len(self.centre)
        phi = self.family.dispersion(values.aux)
        learned = np.zeros((len(vectors), size))
        learned[:, self.places] = (
            self.prior.scales(values.hyper["shrinkage"][:, None], phi, values.hyper.get("local")) ** -2
        )
        found, jacobians = vectors.copy(), np.empty(len(vectors))
        for k, own in enumerate(found[:, :size]):
            root, failed = linalg.lapack.dpotrf(self.information / phi[k] + np.diag(learned[k] + self.floor))
            mean = self.centre + linalg.lapack.dpotrs(root, self.pull / phi[k] - learned[k] * self.centre)[0]
            own[:] = root @ (own - mean) if inward else mean + linalg.lapack.dtrtrs(root, own)[0]
            jacobians[k] = np.nan if failed else -np.log(root.diagonal()).sum()
        return found, jacobians
