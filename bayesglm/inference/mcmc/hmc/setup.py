"""Sets HMC up for a model: its compiled posterior, and a chart for each mode."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.mcmc.hmc.chart import (
    Approximation,
    approximation_at,
    chart_of,
)
from bayesglm.inference.mcmc.hmc.density import Chart
from bayesglm.inference.mcmc.hmc.effects import EffectsMap
from bayesglm.inference.mcmc.hmc.sampler import HMC, Region
from bayesglm.inference.mcmc.hmc.target import Compiled
from bayesglm.inference.mcmc.hmc.weights import WeightsMap, typical_scale
from bayesglm.inference.mcmc.laplace import Laplace
from bayesglm.inference.mcmc.modes import NEGLIGIBLE
from bayesglm.inference.mcmc.subsampling import Subsampling
from bayesglm.inference.optimize.marginal.laplace import Point
from bayesglm.inference.optimize.marginal.modes import posterior_peaks
from bayesglm.inference.problem import Problem
from bayesglm.model.joint import Joint
from bayesglm.model.kernel import Kernel, QuadraticKernel, RowKernel, SumKernel
from bayesglm.model.model import Parameters
from bayesglm.model.pattern import pattern_of
from bayesglm.numerics import Array
from bayesglm.priors.resolved import Component, JointNormal, PriorSet, Shares, Shrinkage, Smoothed

MAX_TAIL = 200
UPDATES_FOR_EACH_ROW = 2
FREE_UPDATES = 3000
"""Links between crossed terms are kept while they cost about as much as the rows do."""
MAX_CROSSING = 4.0
"""In standard deviations."""


def with_ridge(problem: Problem, *, on_curves: bool = False) -> Problem:
    """A ridge stands in for a learned scale while the modes are found."""

    def ridged(part: Component) -> Component:
        if isinstance(part.prior, Shrinkage):
            sds = typical_scale(problem, part.prior) / part.prior.spread
        elif on_curves and isinstance(part.prior, Smoothed | Shares):
            sds = np.full(len(part.places), problem.baseline.unit)
        else:
            return part
        return replace(part, prior=JointNormal(np.zeros(len(sds)), np.diag(sds), ""))

    def everywhere(priors: PriorSet) -> PriorSet:
        parts = {name: everywhere(part) for name, part in priors.parts.items()}
        return replace(priors, slopes=tuple(map(ridged, priors.slopes)), parts=parts)

    priors = problem.model.priors
    assert priors is not None
    return problem.with_priors(everywhere(priors), None) if priors.learned or problem.model.curves else problem


def hmc_without_groups(
    problem: Problem,
    modes: list[Laplace],
    settings: Settings,
    subsampling: Subsampling | None = None,
    *,
    centred: bool = True,
) -> HMC:
    kernel = subsampling.surrogate.likelihood.kernel if subsampling else problem.kernel
    expansion, block = _parts(problem, kernel)
    joint = problem.joint_of(replace(block, groups=()))
    found = [_inside(problem, _of_laplace(problem, mode)) for mode in modes]
    pattern = pattern_of(joint, 0, 0, dense_tail=False)
    weights = WeightsMap.of(problem, joint, found[0])
    compiled = Compiled(problem, joint, pattern, expansion, found[0].point, weights)
    regions = [Region(each, _chart(weights, each, centred), 0.0) for each in found]
    screen = subsampling.refuses if subsampling else None
    return HMC(compiled, regions, settings, _reader(problem, joint), screen=screen)


def hmc_with_variances(problem: Problem, settings: Settings, *, centred: bool = True) -> HMC:
    surface, peaks = posterior_peaks(with_ridge(problem))
    found = sorted((approximation_at(surface, peak) for peak in peaks), key=lambda each: -each.log_mass)
    found = [_inside(problem, each) for each in found if each.log_mass > found[0].log_mass - NEGLIGIBLE]
    found = [each for k, each in enumerate(found) if not any(_joined(each, other) for other in found[:k])]
    marginal, joint, weights = surface.marginal, problem.joint, WeightsMap.of(problem, problem.joint, found[0])
    budget = FREE_UPDATES + UPDATES_FOR_EACH_ROW * joint.index.size
    pattern = pattern_of(joint, MAX_TAIL, budget, dense_tail=False) if len(joint.groups) > 1 else marginal.pattern
    pattern = pattern if pattern.columns.eliminated == joint.effects else pattern_of(joint, 0, 0, dense_tail=False)
    effects, regions = EffectsMap(surface, pattern), []
    compiled = Compiled(problem, joint, pattern, None, found[0].point, weights)
    for each in found:
        chart, point = _chart(weights, each, centred), np.concatenate([each.point.x, each.point.u, each.h])
        regions.append(Region(each, *(effects.fitted(chart, point[None]) if joint.effects else (chart, 0.0))))
    exact = (problem.family.quadratic and pattern.complete and not joint.correlation) or not joint.effects
    return HMC(compiled, regions, settings, _reader(problem, joint), None if exact else effects.fitted)


def _joined(first: Approximation, second: Approximation) -> bool:
    """Whether they differ in a monotone effect's direction, and are so near that a chain can pass through zero."""
    near = second.distances(first.point.x[None], first.h[None])[0] < MAX_CROSSING**2
    return bool(near and first.point.directions != second.point.directions)


def _parts(problem: Problem, kernel: Kernel) -> tuple[QuadraticKernel | None, Block]:
    if isinstance(kernel, SumKernel):
        return _parts(problem, kernel.first)[0], _parts(problem, kernel.second)[1]
    if isinstance(kernel, RowKernel):
        return None, kernel.rows.whole()
    assert isinstance(kernel, QuadraticKernel)
    return kernel, problem.design.rows.sample(1).take(slice(0))


def _of_laplace(problem: Problem, laplace: Laplace) -> Approximation:
    count, centre, root = problem.likelihood.free_aux, laplace.whitening.centre, laplace.whitening.root
    size = len(centre) - count
    x, h = np.split(laplace.outward(centre[None])[0], [size])
    steps = laplace.outward(centre + 0.1 * root.T[size:]) - np.append(x, h)
    drift = np.linalg.solve(steps[:, size:], steps[:, :size]).T
    growth = np.diag(laplace.stretch.shares)[None] if laplace.stretch else np.zeros((count, size, size))
    powers = np.full(count, float(problem.family.dispersed))
    point, x_root = Point(x, np.zeros(0), h, []), laplace.coefficient_root[:size, :size]
    return Approximation(point, x_root, h, root[size:, size:], drift, powers, growth, laplace.log_mass, 0 * h)


def _inside(problem: Problem, found: Approximation) -> Approximation:
    """A mode may lie on a link's limit, so the chart's centre is moved a little towards the intercept's own fit."""
    if not problem.family.constrained:
        return found
    point, start = found.point, np.append(np.zeros(problem.posterior.prior.extra), problem.start)
    share = min(0.02, 0.5 / np.linalg.norm(np.linalg.solve(found.root, start - point.x)))
    for term in problem.posterior.prior.bounded:  # which that fit may lie beyond
        rows = term.rows[:, : len(start)]
        room = np.abs(rows @ point.x - np.array(term.prior.support)[:, None]).min(axis=0)
        share = min(share, (room / np.abs(rows @ (start - point.x))).min() / 2)
    return replace(found, point=replace(point, x=point.x + share * (start - point.x), u=(1 - share) * point.u))


def _chart(weights: WeightsMap, found: Approximation, centred: bool) -> Chart:
    problem = weights.problem
    powers, softness = problem.posterior.prior.aux_powers, found.softness.copy()
    if len(powers) == 1 and not found.powers[0]:  # as a negative binomial's 1/√θ, which may be near zero
        softness[0] = min(abs(powers[0]) * np.linalg.norm(found.h_root[0]), 1) / 2
    return weights.fitted(chart_of(replace(found, softness=softness)), found, centred=centred)


def _reader(problem: Problem, joint: Joint) -> Callable[[Array], Parameters]:
    assert problem.model.priors is not None
    prior, sizes = problem.model.priors.shared(Shrinkage), (joint.coefficients, joint.effects)

    def parameters(points: Array) -> Parameters:
        x, u, aux, h, scales = np.hsplit(points, np.cumsum([*sizes, problem.likelihood.free_aux, joint.variances]))
        found = problem.parameters(np.hstack([x, aux]))
        hyper = {"shrinkage": np.exp(scales[:, 0])} if prior else {}
        hyper |= {"local": np.exp(scales[:, 1:])} if prior and prior.name == "horseshoe" else {}
        choleskys = [placed.term.choleskys(h[:, placed.variances]) for placed in joint.terms]
        return replace(
            found,
            groups=joint.group_parameters(choleskys, u),
            hyper=found.hyper | hyper | joint.other_variances(choleskys),
        )

    return parameters
