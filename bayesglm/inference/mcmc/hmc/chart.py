"""Charts: coordinates in which the posterior around one mode is near a standard normal."""

from dataclasses import dataclass, replace

import numpy as np

from bayesglm.inference.mcmc.hmc.density import Chart
from bayesglm.inference.optimize.marginal.laplace import Point
from bayesglm.inference.optimize.marginal.quasi_newton import differences
from bayesglm.inference.optimize.marginal.search import Peak, Surface
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.numerics import Array

MAX_SHARE = 0.999
MAX_CAUTION = 1.5
"""Of the gradients' variance times the draws'. Beyond it, narrowing a direction only slows its mixing."""
PINNED = 0.9
"""A share of the levels that the data determine, above which an sd never nears zero."""
MAX_SPREAD = 1.5
"""Of any h, as a start: warm-up widens it if need be."""


@dataclass(frozen=True)
class Approximation:
    """Of one mode: h is about normal, and so are the coefficients given h."""

    point: Point
    root: Array
    h: Array
    h_root: Array
    drift: Array
    """(coefficients, h): how their mean follows h."""
    powers: Array
    growth: Array
    """(h, coefficients, coefficients): the slopes of their covariance, in the coordinates that `root` whitens."""
    log_mass: float
    softness: Array
    """As in `Chart`."""

    def distances(self, x: Array, h: Array) -> Array:
        """Squared, for a batch."""
        along = np.linalg.solve(self.root, (x - self.point.x - (h - self.h) @ self.drift.T).T)
        return (along**2).sum(axis=0) + (np.linalg.solve(self.h_root, (h - self.h).T) ** 2).sum(axis=0)


def approximation_at(surface: Surface, peak: Peak) -> Approximation:
    probe, found, root = peak.probe, peak.probe.evaluation, peak.probe.evaluation.gaussian.root
    sizes = np.minimum(0.5 / np.sqrt(peak.information.diagonal()), 0.3)
    changes, others = differences(surface, probe, np.diag(sizes))
    drift, growth = np.zeros((len(root), len(sizes))), np.zeros((len(sizes), *root.shape))
    # The variance of a series' mean grows with its correlation's h as with a log sd.
    powers = surface.powers.copy()
    for placed, part in zip(surface.marginal.joint.terms, surface.split(powers)[1], strict=True):
        part[: placed.term.size] = 2
    for k, other in enumerate(others):
        if moved := other.at[k] - probe.at[k]:
            drift[:, k] = (other.evaluation.point.x - found.point.x) / moved
            if power := powers[k]:
                relative = np.linalg.solve(root, other.evaluation.gaussian.root)
                growth[k] = (relative @ relative.T - np.eye(len(root))) / np.expm1(power * moved)
    # A smooth's weights follow its sds by a map of their own.
    smooths = surface.marginal.joint.smooths
    drift[smooths.places, len(sizes) - len(smooths.penalties) :] = growth[len(sizes) - len(smooths.penalties) :] = 0
    information = changes / sizes[:, None]
    curvatures, directions = np.linalg.eigh((information + information.T) / 2)
    information = directions * np.maximum(np.abs(curvatures), MAX_SPREAD**-2) @ directions.T
    log_mass = replace(peak, information=information).log_mass
    h_root, weak = inverse_root(information), np.zeros(len(sizes))
    for placed, part, freedom in zip(surface.marginal.joint.terms, surface.split(weak)[1], found.freedom, strict=True):
        part[: placed.term.sds] = freedom[: placed.term.sds] < PINNED * placed.term.levels
    # A latent series can take the place of the noise.
    weak[: int(surface.marginal.problem.noisy)] = len(surface.marginal.joint.links[0]) > 0
    softness = weak * np.minimum(np.linalg.norm(h_root, axis=1), 1) / 2
    return Approximation(found.point, root, probe.at, h_root, drift, powers, growth, log_mass, softness)


def chart_of(approximation: Approximation) -> Chart:
    """For the coefficients and h, with no effects yet."""
    found, size, count = approximation, len(approximation.root), len(approximation.h)
    root, shares = found.root, np.zeros((count, size))
    if found.growth.any():
        # One rotation makes all the parts of the covariance roughly diagonal. Unequal weights tell them apart.
        directions = np.linalg.eigh(np.tensordot(np.linspace(1, 2, count), found.growth, 1))[1]
        root, shares = root @ directions, np.maximum(((found.growth @ directions) * directions).sum(axis=1), 0)
        shares /= np.maximum(shares.sum(axis=0) / MAX_SHARE, 1)
    mixing = np.eye(size + count)
    mixing[size:, size:] = found.h_root
    none = np.zeros(0)
    return Chart(
        shift=np.zeros(size + count),
        mixing=mixing,
        apex=none,
        unmixing=np.zeros((0, 0)),
        h=found.h.copy(),
        powers=found.powers,
        softness=found.softness,
        shares=shares,
        centre=found.point.x.copy(),
        root=np.ascontiguousarray(np.hstack([root, found.drift])),
        anchors=none,
        firmness=none,
        origins=none,
        x=found.point.x.copy(),
        information=np.zeros((1, 0)),
        pull=np.zeros((1, 0)),
        cross=np.zeros((size, 0)),
        fading=np.zeros(0, np.int64),
        fading_from=none,
        slow=np.zeros((0, 0)),
        slow_gains=none,
    )


def rewhitened(chart: Chart, z: Array, gradients: Array) -> tuple[Chart, Array, Array]:
    """From draws of z's part for the coefficients and h, with the mean and root that take the new z to the old.

    The covariance becomes the geometric mean of the draws' and of the inverse of the gradients'. For a Gaussian that is
    exact with hardly more draws than dimensions, and it is cautious near a boundary.
    """
    gradients, (count, size) = gradients / np.maximum(np.abs(gradients).max(axis=1, keepdims=True) / 30, 1), z.shape
    noise = size / count
    spread, stiffness = (np.atleast_2d(np.cov(values.T)) for values in (z, gradients))
    # With few draws for each dimension, correlations are mostly noise, and each variance is still sound.
    spread, stiffness = (each + np.diag(noise * each.diagonal() + 0.02) for each in (spread, stiffness))
    factor = np.linalg.cholesky(spread)
    sizes, directions = np.linalg.eigh(factor.T @ stiffness @ factor)
    half = factor @ directions * np.minimum(sizes, MAX_CAUTION * (1 + 3 * noise) ** 4) ** -0.25
    variances, directions = np.linalg.eigh(half @ half.T)
    changes, mean = np.log(variances) / 2, z.mean(axis=0)
    changes[np.abs(changes) < min(noise, np.log(1.5))] = 0
    root = directions * np.exp(changes) @ directions.T  # the symmetric one, which turns z least
    return chart._replace(shift=chart.shift + chart.mixing @ mean, mixing=chart.mixing @ root), mean, root


def with_dilation(chart: Chart) -> Chart:
    size = len(chart.centre)
    apex, unmixing = -np.linalg.solve(chart.root[:, :size], chart.centre), np.linalg.inv(chart.mixing).T[:size]
    return chart._replace(apex=apex, unmixing=np.ascontiguousarray(unmixing))
