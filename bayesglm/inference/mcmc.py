"""The choice among samplers: the cheapest that is likely to work comes first, and NUTS last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.chains import Sampler, Screen, Settings, first_converged
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.groups.approximation import approximate
from bayesglm.inference.groups.choice import group_samplers
from bayesglm.inference.groups.joint import Joint
from bayesglm.inference.independence import IndependenceMetropolis, centred_by_gradients, matched_by_weights
from bayesglm.inference.mode import ROUGH, checked, posterior_mode
from bayesglm.inference.newton import Mode, inverse_root
from bayesglm.inference.nuts import MOST_CORRELATED, nuts_samplers
from bayesglm.inference.point import require_noise
from bayesglm.inference.problem import Problem
from bayesglm.inference.split_hmc import SplitHMC
from bayesglm.inference.subsampling import subsampling_if_it_pays
from bayesglm.inference.whitening import Whitening
from bayesglm.model.density import Posterior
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
    whitening, mode = laplace_approximation(problem)
    if not nuts_only:
        if subsampling := subsampling_if_it_pays(problem.posterior, mode.x, whitening.root, settings):
            yield from _fast_samplers(problem, subsampling.surrogate, whitening, settings, subsampling)
        yield from _fast_samplers(problem, problem.posterior, whitening, settings)
    steps = np.sqrt(len(whitening)) * whitening.root.T
    yield from nuts_samplers(problem, problem.parameters(whitening.centre + np.vstack([steps, -steps])), settings)


def _with_learned_scale(problem: Problem, prior: Shrinkage, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    from bayesglm.inference.shrinkage.sampler import ShrinkageGibbs

    sampler = ShrinkageGibbs(problem, prior, settings)
    if not nuts_only:
        yield sampler
    pilot = sampler.run(-(-PILOT_DRAWS // settings.chains), 1)["x"]
    yield from nuts_samplers(problem, sampler.parameters(np.vstack(list(pilot))), settings)


def _with_groups(problem: Problem, prior: Shrinkage | None, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    rng, priors, approximated = settings.rng, problem.model.priors, problem
    assert priors is not None
    if prior is not None:
        # Only NUTS learns a scale beside group terms. A ridge stands in for it while NUTS is whitened.
        sds = problem.baseline.unit / np.sqrt(len(prior.spread)) / prior.spread
        stand_in = replace(priors.slopes[0], prior=JointNormal(np.zeros(len(sds)), np.diag(sds), ""))
        approximated = replace(problem, model=replace(problem.model, priors=replace(priors, slopes=(stand_in,))))
    elif set(priors.flat) - {"the family's own parameter"}:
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


def laplace_approximation(problem: Problem) -> tuple[Whitening, Mode]:
    posterior = problem.posterior
    smooth = replace(posterior, prior=replace(posterior.prior, at_kinks="smoothed"))
    spreads = problem.family.dispersed and problem.likelihood.free_aux > 0
    size = len(problem.start)
    ample = problem.baseline.total > 2 * size and not problem.geometry.defect
    tilt = size / 2 if spreads and (ample or posterior.prior.following) else 0.0
    mode = require_noise(problem, posterior_mode(problem, smooth, ROUGH, tilt))
    if mode.outcome == "unbounded" or not np.isfinite(mode.value):
        checked(problem, mode, "posterior under a flat prior")
    root, stretch = inverse_root(mode.information), 0.0
    if spreads:
        # Only the directions that the data decides widen with the noise.
        held = np.einsum("ij,ij->", smooth.prior.information(mode.x)[:-1, :-1] @ root[:-1, :-1], root[:-1, :-1])
        stretch = 0.5 if posterior.prior.following else float(np.clip(1 - held / size, 0, 1)) / 2
    return Whitening(mode.best, root, stretch), mode


def _fast_samplers(
    problem: Problem, posterior: Posterior, whitening: Whitening, settings: Settings, screen: Screen | None = None
) -> Iterator[Sampler]:
    on_a_cluster = screen is None and not problem.design.rows.in_memory and posterior.cost > 1e6
    suffix = " with exact subsampling" if screen else ""
    hmc_cost = np.inf if on_a_cluster else HMC_OVERHEAD + HMC_EVALUATIONS * posterior.cost
    proposal = centred_by_gradients(posterior, whitening, settings.rng)
    count = max(1000, 40 * len(whitening))
    if proposal.correlation_time > 2.5 and 4 * proposal.step_cost < hmc_cost and len(whitening) <= 60:
        proposal = matched_by_weights(posterior, proposal.whitening, settings.rng, count, rounds=5)
    if on_a_cluster or (proposal.cost < hmc_cost and proposal.correlation_time < 20):
        name = f"independence Metropolis{suffix}"
        yield IndependenceMetropolis(posterior, proposal, settings, problem.parameters, screen, name)
    if not on_a_cluster:
        yield SplitHMC(
            posterior, posterior.rough(), whitening, settings, problem.parameters, screen, f"split HMC{suffix}"
        )
