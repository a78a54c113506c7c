"""The choice among samplers: the cheapest that is likely to work comes first, and NUTS last."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.chains import Sampler, Screen, Settings, first_converged
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.independence import IndependenceMetropolis
from bayesglm.inference.laplace import Laplace, laplace_approximation
from bayesglm.inference.nuts import MOST_CORRELATED, nuts_samplers
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposals import (
    MOST_CORRELATION_TIME,
    centred_by_gradients,
    ever_more_cautious,
    matched_by_weights,
)
from bayesglm.inference.rounding import rounded_if_it_pays
from bayesglm.inference.split_hmc import SplitHMC
from bayesglm.inference.stiffness import stand_in_maker
from bayesglm.inference.subsampling import subsampling_if_it_pays
from bayesglm.inference.walls import walls_of
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import RowKernel
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.priors.resolved import JointNormal, Shrinkage

HMC_OVERHEAD = 1.2e5
"""Nanoseconds of Python for each effective draw of split HMC, which cannot batch draws as independent proposals do."""
HMC_EVALUATIONS = 8
PILOT_DRAWS = 3 * MOST_CORRELATED


def sample_posterior(problem: Problem, settings: Settings, *, nuts_only: bool = False) -> Estimate:
    assert problem.model.priors is not None
    shrinkage, groups = problem.model.priors.shared(Shrinkage), problem.design.schema.groups
    reasons = {
        "sampler='nuts'": nuts_only,
        "A group term": groups,
        "Learning a prior's scale": shrinkage and not problem.family.quadratic,
    }
    for reason in (reason for reason, holds in reasons.items() if holds and not problem.design.rows.in_memory):
        raise BayesGLMError(
            f"{reason} takes thousands of passes over the rows, so it needs them in memory, not in a Dask frame. "
            "Pass data.compute(), or a sample of the rows."
        )
    problem = problem.with_geometry()
    settings.require_room(len(problem.start) + sum(len(g.levels) * len(problem.model.effect_names(g)) for g in groups))
    if groups:
        samplers = _with_groups(problem, shrinkage, settings, nuts_only)
    elif shrinkage:
        samplers = _with_learned_scale(problem, shrinkage, settings, nuts_only)
    else:
        samplers = _with_fixed_priors(problem, settings, nuts_only)
    return first_converged(problem.model, samplers, settings)


def _with_fixed_priors(problem: Problem, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    laplace = laplace_approximation(problem)
    if not nuts_only:
        if subsampling := subsampling_if_it_pays(problem.posterior, laplace, settings):
            yield from _fast_samplers(problem, subsampling.surrogate, laplace, settings, subsampling)
        yield from _fast_samplers(problem, problem.posterior, laplace, settings)
    steps = np.sqrt(len(laplace.whitening)) * np.eye(len(laplace.whitening))
    pilot = laplace.outward(laplace.whitening.outward(np.vstack([steps, -steps])))
    yield from nuts_samplers(problem, problem.parameters(pilot), settings)


def _with_learned_scale(problem: Problem, prior: Shrinkage, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    from bayesglm.inference.shrinkage.reweighted import reweighted_if_it_pays
    from bayesglm.inference.shrinkage.sampler import ShrinkageGibbs

    sampler = ShrinkageGibbs(problem, prior, settings)
    if not nuts_only:
        yield from reweighted_if_it_pays(sampler)
        yield sampler
    pilot = sampler.run(-(-PILOT_DRAWS // settings.chains), 1)["x"]
    yield from nuts_samplers(problem, sampler.parameters(np.vstack(list(pilot))), settings)


def _with_groups(problem: Problem, prior: Shrinkage | None, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    from bayesglm.inference.groups.approximation import approximate
    from bayesglm.inference.groups.choice import group_samplers
    from bayesglm.inference.groups.joint import Joint

    rng, priors, approximated = settings.rng, problem.model.priors, problem
    assert priors is not None
    if prior is not None:
        # Only NUTS learns a scale beside group terms. A ridge stands in for it while NUTS is whitened.
        sds = problem.baseline.unit / np.sqrt(len(prior.spread)) / prior.spread
        stand_in = replace(priors.slopes[0], prior=JointNormal(np.zeros(len(sds)), np.diag(sds), ""))
        approximated = replace(problem, model=replace(problem.model, priors=replace(priors, slopes=(stand_in,))))
    elif priors.flat_coefficients:
        laplace_approximation(problem)  # refuses a posterior that separation makes improper
    joint = Joint(approximated)
    approximation = approximate(joint, rng)
    if not nuts_only and prior is None:
        yield from group_samplers(approximation, settings)
    pilot = joint.parameters(*approximation.draw(rng, PILOT_DRAWS if joint.size <= MOST_CORRELATED else 100, 1.0))
    if prior is not None:
        scales = {"shrinkage": rng.lognormal(-np.log(len(sds)) / 2, 0.5, len(pilot))}
        scales |= {"local": rng.lognormal(0, 1, (len(pilot), len(sds)))} if prior.name == "horseshoe" else {}
        pilot = replace(pilot, hyper=pilot.hyper | scales)
    yield from nuts_samplers(problem, pilot, settings)


def _fast_samplers(
    problem: Problem, posterior: Posterior, laplace: Laplace, settings: Settings, screen: Screen | None = None
) -> Iterator[Sampler]:
    size, suffix, rough = len(laplace.whitening), " with exact subsampling" * bool(screen), posterior.rough()
    target = rounded_if_it_pays(laplace.target(posterior), laplace.target(rough), laplace.whitening)
    # Each of HMC's thousands of steps would be a pass over a Dask frame, where all independent proposals share one.
    batched_only = isinstance(posterior.likelihood.kernel, RowKernel) and not posterior.likelihood.kernel.rows.in_memory
    hmc_cost = np.inf if batched_only else HMC_OVERHEAD + HMC_EVALUATIONS * target.cost
    proposal = centred_by_gradients(target, laplace.whitening, settings.rng)
    cheap = proposal.step_cost < 2000 and size <= 12
    if proposal.correlation_time > (1.5 if cheap else 2.5) and 4 * proposal.step_cost < hmc_cost and size <= 60:
        proposal = matched_by_weights(target, proposal.whitening, settings.rng, max(1000, 40 * size), rounds=5)
    if batched_only:  # there is no other sampler, so even a poor proposal is tried
        proposal = replace(proposal, correlation_time=min(proposal.correlation_time, MOST_CORRELATION_TIME))
    for each in ever_more_cautious(target, proposal, settings.rng, hmc_cost):
        yield IndependenceMetropolis(
            target, each, settings, _reader(problem, laplace), screen, f"independence Metropolis{suffix}"
        )
    if batched_only:
        return
    walls = None
    if problem.family.constrained:
        laplace = laplace.unstretched()  # in which the walls are flat
        walls = walls_of(problem, laplace.whitening)
    exact, steering = laplace.target(posterior), laplace.target(rough)
    reader, stand_in = _reader(problem, laplace), stand_in_maker(posterior, laplace)
    yield SplitHMC(exact, steering, laplace.whitening, settings, reader, screen, f"split HMC{suffix}", walls, stand_in)


def _reader(problem: Problem, laplace: Laplace) -> Callable[[Array], Parameters]:
    return lambda y: problem.parameters(laplace.outward(y))
