"""Fits a chart to the coefficients that have priors of their own: monotone effects, smooths and learned scales.

The weights among them go through `transport`'s map, as the effects do, on a pattern of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesglm.inference.mcmc.hmc.chart import Approximation
from bayesglm.inference.mcmc.hmc.density import Chart
from bayesglm.inference.problem import Problem
from bayesglm.model.joint import Joint
from bayesglm.model.pattern import Columns, dense_corner
from bayesglm.numerics import Array
from bayesglm.priors.resolved import Shrinkage
from bayesglm.terms.monotone import free_gaussian

MAX_LINKED = 160
MAX_INFLATION = 4.0
"""Of a smooth's weight's variance by the other weights, beyond which all are linked. Overlapping smooths pass it."""
LOOSER = 25.0
"""How many times as large as at the mode their prior variances may well become."""
MIN_FIRMNESS = 1e-9


def typical_scale(problem: Problem, prior: Shrinkage) -> float:
    return float(problem.baseline.unit / np.sqrt(len(prior.spread)))


@dataclass(frozen=True)
class WeightsMap:
    problem: Problem
    joint: Joint
    to_theta: Array
    """From x to the coefficients as `Learned` orders them. It is empty if they are x itself."""
    linked: int
    """So many of the first weights are factored together, and the rest one by one."""

    @staticmethod
    def of(problem: Problem, joint: Joint, found: Approximation) -> WeightsMap:
        assert problem.model.priors is not None
        learned, smoothed, identity = problem.model.priors.learned, joint.smooths.places, np.eye(joint.coefficients)
        if not problem.model.curves:
            return WeightsMap(problem, joint, problem.to_shrunk if learned else np.zeros((0, 0)), 0)
        rows, own = problem.to_shrunk if learned else identity, np.append(joint.monotone.places, smoothed)
        rest, shrunk = np.split(rows, [len(rows) - (len(learned.places) if learned else 0)])
        rest, covariance = rest[rest[:, problem.plain].any(axis=1)], found.root @ found.root[own].T
        # The others are taken net of the curves, which are not linear in a chart's coordinates.
        rest = rest - rest @ covariance @ np.linalg.solve(covariance[own], identity[own])
        precisions = joint.smooths.precisions(joint.smooths.sds(found.point.choleskys))
        loose = _firmness(found.root[smoothed], precisions) + np.diag(precisions / LOOSER)
        overlapping = (np.linalg.inv(loose).diagonal() * loose.diagonal() > MAX_INFLATION).any()
        linked = len(smoothed) if overlapping and len(smoothed) <= MAX_LINKED else 0
        return WeightsMap(problem, joint, np.vstack([rest, identity[own], shrunk]), linked)

    @property
    def prior(self) -> Shrinkage | None:
        return self.problem.model.priors.shared(Shrinkage) if self.problem.model.priors else None

    @property
    def count(self) -> int:
        return len(self.joint.smooths.places) + (len(self.prior.spread) if self.prior else 0)

    @property
    def columns(self) -> Columns:
        return dense_corner(self.count, self.linked)

    @property
    def monotone(self) -> Array:
        """As in `Learned`."""
        ends = np.cumsum([0, *map(len, self.joint.monotone.levels)])
        return ends + self.joint.coefficients - self.count - ends[-1]

    def fitted(self, chart: Chart, found: Approximation, *, centred: bool) -> Chart:
        """Weights under a learned scale are `centred` as far as the data determine them, or else not at all."""
        if not len(self.to_theta):
            return chart
        smooths, prior = self.joint.smooths, self.prior
        chart = chart._replace(centre=self.to_theta @ chart.centre, root=self.to_theta @ chart.root)
        precisions = smooths.precisions(smooths.sds(found.point.choleskys))
        if prior:
            scale = typical_scale(self.problem, prior)
            precisions = np.append(precisions, np.full(len(prior.spread), scale**-2 + prior.slab**-2))
            chart = self._with_scales(chart, prior, scale, found.point.aux)
        chart = self._standardised(chart, precisions, centred | (np.arange(self.count) < len(smooths.places)))
        for start, end, direction in zip(self.monotone, self.monotone[1:], found.point.directions, strict=False):
            chart = _with_monotone(chart, slice(start, end), direction)
        return chart

    def _with_scales(self, chart: Chart, prior: Shrinkage, scale: float, aux: Array) -> Chart:
        root_phi = np.sqrt(self.problem.family.dispersion(self.problem.likelihood.split(aux)[1])[0])
        h = np.append(np.log(scale / prior.unit / root_phi), np.zeros(len(prior.spread) * (prior.name != "ridge")))
        spreads = np.append(0.5, np.full(len(h) - 1, 1.3 if prior.name == "horseshoe" else 0.6))
        mixing = linalg.block_diag(chart.mixing, np.diag(spreads))
        return chart._replace(shift=np.zeros(len(mixing)), mixing=mixing, h=np.append(chart.h, h))

    def _standardised(self, chart: Chart, precisions: Array, centred: Array) -> Chart:
        """So that the map gives the chart's own weights back under these `precisions`."""
        size, columns, corner = len(chart.centre), self.columns, slice(self.linked)
        last, covariance = slice(size - self.count, size), chart.root[:, :size] @ chart.root[:, :size].T
        # Between a weight's precision with the others held, and with them free.
        whole = np.sqrt(np.linalg.inv(covariance).diagonal() / covariance.diagonal())[last]
        firmness = np.diag(np.maximum(centred * (whole - precisions), MIN_FIRMNESS * precisions))
        firmness[corner, corner] = _firmness(chart.root[last][corner, :size], precisions[corner])
        upper, centre, root = linalg.cholesky(firmness + np.diag(precisions)), chart.centre.copy(), chart.root.copy()
        origins = upper @ (centred * centre[last])
        centre[last], root[last] = upper @ centre[last], upper @ root[last]
        entries = firmness[columns.rows, np.repeat(np.arange(self.count), np.diff(columns.starts.astype(int)))]
        return chart._replace(centre=centre, root=root, origins=origins, anchors=origins @ upper, firmness=entries)


def _firmness(root: Array, precisions: Array) -> Array:
    """What the data add to these `precisions`, from a root of the weights' covariance. It stays positive definite."""
    scales = np.sqrt(precisions)
    variances, directions = np.linalg.eigh((root * scales[:, None]) @ (root.T * scales))
    half = scales[:, None] * directions * np.sqrt(np.maximum(1 / np.maximum(variances, 1e-15) - 1, MIN_FIRMNESS))
    return half @ half.T


def _with_monotone(chart: Chart, span: slice, direction: int) -> Chart:
    """With a monotone effect's levels, at these places in θ, replaced by its shares and its total."""
    centre, root = chart.centre.copy(), chart.root.copy()
    before = root[span, : len(centre)] @ root[span, : len(centre)].T
    centre[span], after = free_gaussian(centre[span], before, direction)
    root[span] = np.linalg.cholesky(after) @ np.linalg.solve(np.linalg.cholesky(before), root[span])
    return chart._replace(centre=centre, root=root)
