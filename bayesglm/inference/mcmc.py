"""The choice among samplers: the cheapest that is likely to work comes first, and NUTS last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.chains import Sampler, Screen, Settings, first_converged
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.independence import IndependenceMetropolis, centred_by_gradients, matched_by_weights
from bayesglm.inference.mode import ROUGH, checked, posterior_mode
from bayesglm.inference.newton import Mode, inverse_root
from bayesglm.inference.nuts import nuts_samplers
from bayesglm.inference.point import require_noise
from bayesglm.inference.problem import Problem
from bayesglm.inference.split_hmc import SplitHMC
from bayesglm.inference.whitening import Whitening
from bayesglm.model.density import Posterior

HMC_OVERHEAD = 1.2e5
"""Nanoseconds of Python for each effective draw of split HMC, which cannot batch draws as independent proposals do."""
HMC_EVALUATIONS = 8


def sample_posterior(problem: Problem, settings: Settings, *, nuts_only: bool = False) -> Estimate:
    problem = problem.with_geometry()
    settings.require_room(len(problem.start))
    if nuts_only and not problem.design.rows.in_memory:
        raise BayesGLMError("sampler='nuts' needs every row in memory, so it cannot take a Dask frame. Use 'auto'.")
    return first_converged(problem.model, _samplers(problem, settings, nuts_only), settings)


def _samplers(problem: Problem, settings: Settings, nuts_only: bool) -> Iterator[Sampler]:
    whitening, mode = laplace_approximation(problem)
    if not nuts_only:
        yield from _fast_samplers(problem, problem.posterior, whitening, settings)
    if problem.design.rows.in_memory:
        steps = np.sqrt(len(whitening)) * whitening.root.T
        yield from nuts_samplers(problem, problem.parameters(whitening.centre + np.vstack([steps, -steps])), settings)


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
