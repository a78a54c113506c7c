"""The choice among samplers: the cheapest that is likely to work comes first, and NUTS last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import Sampler, Settings, first_converged
from bayesglm.inference.mcmc.independence.proposals import MAX_CORRELATION_TIME, ever_more_cautious, fitted_proposal
from bayesglm.inference.mcmc.independence.rounding import rounded_if_it_pays
from bayesglm.inference.mcmc.independence.sampler import IndependenceMetropolis
from bayesglm.inference.mcmc.laplace import Laplace, laplace_approximation
from bayesglm.inference.mcmc.modes import all_modes
from bayesglm.inference.mcmc.nuts import MAX_CORRELATED, nuts_samplers
from bayesglm.inference.mcmc.subsampling import Subsampling, subsampling_if_it_pays
from bayesglm.inference.problem import Problem
from bayesglm.model.kernel import RowKernel, inner_aux
from bayesglm.priors.resolved import Shrinkage

HMC_OVERHEAD = 1e5
"""Nanoseconds for each effective draw of HMC: its warm-up, and its share of loading Numba."""
HMC_EVALUATIONS = 8
MAX_HMC_WEIGHTS = 60
"""Under a learned scale. Beyond it, Gibbs sweeps over a Gaussian regression are quicker."""
PILOT_DRAWS = 3 * MAX_CORRELATED


def sample_posterior(problem: Problem, settings: Settings, *, nuts_only: bool = False) -> Estimate:
    assert problem.model.priors is not None
    shrinkage, groups = problem.model.priors.shared(Shrinkage), problem.design.schema.groups
    reasons = {"sampler='nuts'": nuts_only, "Learning a prior's scale": shrinkage and not problem.family.quadratic}
    for reason in (reason for reason, holds in reasons.items() if holds):
        problem.design.require_memory(reason)
    problem = problem.with_geometry()
    settings.require_room(len(problem.start) + sum(len(g.levels) * len(problem.model.effect_names(g)) for g in groups))
    if problem.design.schema.formula.marginal or shrinkage:
        samplers = _with_variances(problem, shrinkage, settings, nuts_only)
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
        sampler = _hmc(problem, modes, settings)
        yield from [] if nuts_only else [sampler]
        yield from _nuts_after(problem, sampler, settings)
        return
    if not nuts_only:
        if subsampling := subsampling_if_it_pays(problem.posterior, laplace, settings):
            yield from _independent(problem, laplace, settings, subsampling, last=False)
            if not inner_aux(problem.family):  # HMC's quadratic term is in the coefficients alone
                yield _hmc(problem, modes, settings, subsampling)
        yield from _independent(problem, laplace, settings, None, last=not stepwise)
        if stepwise:
            yield _hmc(problem, modes, settings)
    if problem.posterior.prior.bounded:  # which steps from the mode could cross
        yield from _nuts_after(problem, _hmc(problem, modes, settings), settings)
        return
    steps = np.sqrt(len(laplace.whitening)) * np.eye(len(laplace.whitening))
    pilot = laplace.outward(laplace.whitening.outward(np.vstack([steps, -steps])))
    yield from nuts_samplers(problem, problem.parameters(pilot), settings)


def _with_variances(
    problem: Problem, prior: Shrinkage | None, settings: Settings, nuts_only: bool
) -> Iterator[Sampler]:
    for sampler in _variance_samplers(problem, prior, settings):
        if nuts_only:
            break
        yield sampler
    yield from _nuts_after(problem, sampler, settings)


def _variance_samplers(problem: Problem, prior: Shrinkage | None, settings: Settings) -> Iterator[Sampler]:
    """For group terms, smooths or a learned scale."""
    from bayesglm.inference.mcmc.hmc.setup import hmc_with_variances, hmc_without_groups, with_ridge

    assert problem.model.priors is not None
    marginal, weights = problem.design.schema.formula.marginal, len(prior.spread) if prior else 0
    wide, sweepable = 2 * weights > problem.baseline.total, prior and problem.family.quadratic and not marginal
    sweepable = sweepable and not problem.model.priors.by_term and not problem.model.priors.bounded
    if not (sweepable and (wide or weights > MAX_HMC_WEIGHTS)):
        # This also refuses a posterior that separation makes improper.
        needed = not marginal or (problem.model.priors.flat_coefficients and not problem.peaks)
        modes = [laplace_approximation(with_ridge(problem, on_curves=True))] if needed else []
        for centred in (not wide, wide) if prior and not sweepable else (True,):
            if marginal:
                yield hmc_with_variances(problem, settings, centred=centred)
            else:
                yield hmc_without_groups(problem, modes, settings, centred=centred)
    if prior and sweepable:
        from bayesglm.inference.mcmc.gibbs.sampler import ShrinkageGibbs

        yield ShrinkageGibbs(problem, prior, settings)


def _hmc(problem: Problem, modes: list[Laplace], settings: Settings, subsampling: Subsampling | None = None) -> Sampler:
    from bayesglm.inference.mcmc.hmc.setup import hmc_without_groups

    return hmc_without_groups(problem, modes, settings, subsampling)


def _nuts_after(problem: Problem, sampler: Sampler, settings: Settings) -> Iterator[Sampler]:
    """NUTS is whitened by a short run of another sampler."""
    pilot = sampler.parameters(np.vstack(list(sampler.run(-(-PILOT_DRAWS // settings.chains), 1)["x"])))
    yield from nuts_samplers(problem, pilot, settings, several_modes=sampler.modes > 1)


def _independent(
    problem: Problem, laplace: Laplace, settings: Settings, subsampling: Subsampling | None, *, last: bool
) -> Iterator[Sampler]:
    """Those that promise to cost less than HMC. If there is no sampler after these, even a poor one is tried."""
    posterior = subsampling.surrogate if subsampling else problem.posterior
    target = rounded_if_it_pays(laplace.target(posterior), laplace.target(posterior.rough()), laplace.whitening)
    budget = np.inf if last else HMC_OVERHEAD + HMC_EVALUATIONS * target.cost
    proposal = fitted_proposal(target, laplace.whitening, settings.rng, budget)
    if last:
        proposal = replace(proposal, correlation_time=min(proposal.correlation_time, MAX_CORRELATION_TIME))
    name = "independence Metropolis" + " with exact subsampling" * bool(subsampling)
    for each in ever_more_cautious(target, proposal, settings.rng, budget):
        yield IndependenceMetropolis(
            target, each, settings, lambda y: problem.parameters(laplace.outward(y)), subsampling, name
        )
