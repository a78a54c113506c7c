"""The choice among samplers: the cheapest that is likely to work comes first, and NUTS last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesglm.inference.chains import Sampler, Settings, first_converged
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.independence import IndependenceMetropolis
from bayesglm.inference.laplace import Laplace, laplace_approximation
from bayesglm.inference.modes import all_modes
from bayesglm.inference.nuts import MOST_CORRELATED, nuts_samplers
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposals import MOST_CORRELATION_TIME, ever_more_cautious, fitted_proposal
from bayesglm.inference.rounding import rounded_if_it_pays
from bayesglm.inference.subsampling import Subsampling, subsampling_if_it_pays
from bayesglm.model.kernel import RowKernel
from bayesglm.priors.resolved import Shrinkage

HMC_OVERHEAD = 1e5
"""Nanoseconds for each effective draw of HMC: its warm-up, and its share of loading Numba."""
HMC_EVALUATIONS = 8
PILOT_DRAWS = 3 * MOST_CORRELATED


def sample_posterior(problem: Problem, settings: Settings, *, nuts_only: bool = False) -> Estimate:
    assert problem.model.priors is not None
    shrinkage, groups = problem.model.priors.shared(Shrinkage), problem.design.schema.groups
    reasons = {"sampler='nuts'": nuts_only, "Learning a prior's scale": shrinkage and not problem.family.quadratic}
    for reason in (reason for reason, holds in reasons.items() if holds):
        problem.design.require_memory(reason)
    problem = problem.with_geometry()
    settings.require_room(len(problem.start) + sum(len(g.levels) * len(problem.model.effect_names(g)) for g in groups))
    if groups:
        samplers = _with_groups(problem, settings, nuts_only)
    elif shrinkage:
        samplers = _with_learned_scale(problem, shrinkage, settings, nuts_only)
    else:
        samplers = _with_fixed_priors(problem, settings, nuts_only)
    return first_converged(problem.model, samplers, settings)


def _with_fixed_priors(problem: Problem, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    laplace, *others = modes = all_modes(problem)
    # Each of HMC's thousands of steps would be a pass over a Dask frame, where all independent proposals share one.
    stepwise = not isinstance(problem.kernel, RowKernel) or problem.kernel.rows.in_memory
    if others:
        if not stepwise:
            problem.design.require_memory("A prior that the data contradict gives several modes here. Sampling them")
        yield from _then_nuts(problem, _hmc(problem, modes, settings), settings, nuts_only, several_modes=True)
        return
    if not nuts_only:
        if subsampling := subsampling_if_it_pays(problem.posterior, laplace, settings):
            yield from _independent(problem, laplace, settings, subsampling, last=False)
            yield _hmc(problem, modes, settings, subsampling)
        yield from _independent(problem, laplace, settings, None, last=not stepwise)
        if stepwise:
            yield _hmc(problem, modes, settings)
    steps = np.sqrt(len(laplace.whitening)) * np.eye(len(laplace.whitening))
    pilot = laplace.outward(laplace.whitening.outward(np.vstack([steps, -steps])))
    yield from nuts_samplers(problem, problem.parameters(pilot), settings)


def _with_learned_scale(problem: Problem, prior: Shrinkage, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    from bayesglm.inference.shrinkage.reweighted import reweighted_if_it_pays
    from bayesglm.inference.shrinkage.sampler import ShrinkageGibbs

    sampler = ShrinkageGibbs(problem, prior, settings)
    if not nuts_only:
        yield from reweighted_if_it_pays(sampler)
    yield from _then_nuts(problem, sampler, settings, nuts_only)


def _with_groups(problem: Problem, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    from bayesglm.inference.hmc.setup import hmc_with_groups, with_ridge

    assert problem.model.priors is not None
    if problem.model.priors.flat_coefficients and not problem.peaks:
        laplace_approximation(with_ridge(problem))  # refuses a posterior that separation makes improper
    sampler = hmc_with_groups(problem, settings)
    yield from _then_nuts(problem, sampler, settings, nuts_only, several_modes=len(sampler.regions) > 1)


def _hmc(problem: Problem, modes: list[Laplace], settings: Settings, subsampling: Subsampling | None = None) -> Sampler:
    from bayesglm.inference.hmc.setup import hmc_without_groups

    return hmc_without_groups(problem, modes, settings, subsampling)


def _then_nuts(
    problem: Problem, sampler: Sampler, settings: Settings, nuts_only: bool, *, several_modes: bool = False
) -> Iterator[Sampler]:
    """NUTS is whitened by a short run of the sampler before it."""
    if not nuts_only:
        yield sampler
    pilot = sampler.run(-(-PILOT_DRAWS // settings.chains), 1)["x"]
    yield from nuts_samplers(problem, sampler.parameters(np.vstack(list(pilot))), settings, several_modes=several_modes)


def _independent(
    problem: Problem, laplace: Laplace, settings: Settings, subsampling: Subsampling | None, *, last: bool
) -> Iterator[Sampler]:
    """Those that promise to cost less than HMC. If there is no sampler after these, even a poor one is tried."""
    posterior = subsampling.surrogate if subsampling else problem.posterior
    target = rounded_if_it_pays(laplace.target(posterior), laplace.target(posterior.rough()), laplace.whitening)
    budget = np.inf if last else HMC_OVERHEAD + HMC_EVALUATIONS * target.cost
    proposal = fitted_proposal(target, laplace.whitening, settings.rng, budget)
    if last:
        proposal = replace(proposal, correlation_time=min(proposal.correlation_time, MOST_CORRELATION_TIME))
    name = "independence Metropolis" + " with exact subsampling" * bool(subsampling)
    for each in ever_more_cautious(target, proposal, settings.rng, budget):
        yield IndependenceMetropolis(
            target, each, settings, lambda y: problem.parameters(laplace.outward(y)), subsampling, name
        )
