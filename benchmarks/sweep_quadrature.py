"""The posterior of a model with one group term, by quadrature over its variances. It shares no code with the package.

The coefficients' prior is flat. Every grid spans the variances' whole range, so no mode can hide from it.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

type Array = np.ndarray
type LogPrior = Callable[[Array], Array]

NEGLIGIBLE = 12.0
"""A fall in log density."""
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


def _moments(at: Callable[[Array], tuple[float, Array, Array]], box: list[tuple[float, float]], size: int) -> Array:
    """The mean and sd of what `at` gives the conditional moments of. The grid closes in on all that holds mass."""
    low, high = np.array(box).T
    for _ in range(3):
        axes = np.linspace(low, high, size).T
        points = np.array(list(itertools.product(*axes)))
        heights, means, variances = map(np.array, zip(*map(at, points), strict=True))
        heights = np.nan_to_num(heights, nan=-np.inf)
        held, step = points[heights > heights.max() - NEGLIGIBLE], axes[:, 1] - axes[:, 0]
        low, high = held.min(axis=0) - step, held.max(axis=0) + step
    shares = special.softmax(heights)
    shares, means, variances = (each[shares > 0] for each in (shares, means, variances))
    mean = shares @ means
    return np.array([mean, np.sqrt(shares @ (variances + (means - mean) ** 2))])


def gaussian(x: Array, y: Array, codes: Array, slope: Array | None, sigma: LogPrior, sds: list[LogPrior]) -> Array:
    """The coefficients' means and sds. The effects and the coefficients are integrated exactly."""
    z, back = np.ones((len(y), 1)), np.eye(1)
    if slope is not None:  # the grid is of the effects at the slope's mean, and the priors are of those at zero
        z = np.column_stack([z, (slope - slope.mean()) / slope.std()])
        back = np.array([[1, -slope.mean() / slope.std()], [0, 1 / slope.std()]])
    least_squares = np.linalg.lstsq(x, y)[0]
    both, dof, width = np.column_stack([x, y - x @ least_squares]), len(y) - x.shape[1], z.shape[1]
    zz, zb = np.zeros((codes.max() + 1, width, width)), np.zeros((codes.max() + 1, width, both.shape[1]))
    np.add.at(zz, codes, z[:, :, None] * z[:, None])
    np.add.at(zb, codes, z[:, :, None] * both[:, None])
    squares = both.T @ both

    def at(point: Array) -> tuple[float, Array, Array]:
        ratios, r = np.exp(point[:width]), np.tanh(point[-1])
        factor = ratios[:, None] * (np.array([[1, 0], [r, np.sqrt(1 - r * r)]]) if width == 2 else 1)
        inner = np.linalg.cholesky(np.eye(width) + factor.T @ zz @ factor)
        explained = (np.linalg.inv(inner) @ factor.T @ zb).reshape(-1, both.shape[1])
        left = squares - explained.T @ explained
        covariance = np.linalg.inv(left[:-1, :-1])
        coef = covariance @ left[:-1, -1]
        noise = np.sqrt((left[-1, -1] - coef @ left[:-1, -1]) / dof)  # log σ's spread about this is the same everywhere
        stated = noise * np.linalg.norm(back @ factor, axis=1)
        height = np.linalg.slogdet(covariance)[1] / 2 - np.log(np.diagonal(inner, 0, 1, 2)).sum()
        height += sigma(noise) - (dof - 1) * np.log(noise) + sum(p(sd) for p, sd in zip(sds, stated, strict=True))
        own = np.log(noise * ratios).sum()
        jacobian = own if width == 1 else 3 * own - 2 * np.log(stated).sum() + np.log1p(-r * r)
        return height + jacobian, least_squares + coef, noise**2 * np.diag(covariance)

    return _moments(at, [(-7, 9)] * width + [(-4, 4)] * (width - 1), 60 if width == 1 else 15)


def scalar_term(x: Array, y: Array, trials: Array | None, codes: Array, sd: LogPrior) -> Array:
    """For a binomial, or without trials a Poisson: adaptive Gauss-Hermite for the effects, Laplace for the rest."""
    members = (codes == np.arange(codes.max() + 1)[:, None]).astype(float)

    def rows(eta: Array) -> tuple[Any, Any, Any]:
        """Each row's log likelihood, score and information."""
        if trials is None:
            return y * eta - np.exp(eta), y - np.exp(eta), np.exp(eta)
        p = special.expit(eta)
        return y * eta - trials * np.logaddexp(0, eta), y - trials * p, trials * p * (1 - p)

    start = np.log(y + 0.5) - (0 if trials is None else np.log(trials - y + 0.5))
    coef, effects = np.linalg.lstsq(x, start)[0], np.zeros(len(members))

    def at(point: Array) -> tuple[float, Array, Array]:
        nonlocal coef, effects  # each point starts from its neighbour's answer
        precision = np.exp(-2 * point[0])
        for _ in range(100):
            for _ in range(100):
                _, score, weight = rows(x @ coef + effects[codes])
                curvature = members @ weight + precision
                step = (members @ score - precision * effects) / curvature
                effects = effects + np.clip(step, -1, 1)
                if (step**2 * curvature).max() < 1e-8:
                    break
            nodes = effects + NODES[:, None] / np.sqrt(curvature)
            values, scores, _ = rows(x @ coef + nodes[:, codes])
            terms = values @ members.T - precision * nodes**2 / 2 + (np.log(NODE_WEIGHTS) + NODES**2 / 2)[:, None]
            gradient = (special.softmax(terms, axis=0)[:, codes] * scores).sum(axis=0) @ x
            side = members @ (weight[:, None] * x)
            covariance = np.linalg.inv((x.T * weight) @ x - (side.T / curvature) @ side)
            step = covariance @ gradient
            if gradient @ step < 1e-3:
                break
            coef = coef + step / max(1, np.abs(x @ step).max())
        height = (special.logsumexp(terms, axis=0) - np.log(curvature) / 2 - point[0]).sum()
        return (
            height + np.linalg.slogdet(covariance)[1] / 2 + sd(np.exp(point[0])) + point[0],
            coef,
            np.diag(covariance),
        )

    return _moments(at, [(-7, 3)], 25)
