"""NUTS on the PyMC model itself, by nutpie, in coordinates that a rough sample of the posterior whitens."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesglm.inference.mcmc.chains import Settings, Trace
from bayesglm.inference.problem import Problem
from bayesglm.model.model import Parameters
from bayesglm.model.variables import Naming
from bayesglm.numerics import Array
from bayesglm.runtime import CORES, Progress

TARGETS = (0.8, 0.95, 0.99)
TUNE = 500
MAX_CORRELATED = 400
"""With more parameters than this, only their scales are whitened: the matrix would cost more than the likelihood."""
MAX_GAP = 0.3
"""In sds, between its means and those of a sampler that jumps between modes."""
STATISTICS = ("diverging", "energy", "n_steps", "step_size")


def nuts_samplers(
    problem: Problem, pilot: Parameters, settings: Settings, *, several_modes: bool = False
) -> Iterator[Nuts]:
    """With smaller steps each time, for as long as transitions diverge. `pilot` has about the posterior's moments."""
    if not problem.design.rows.in_memory:
        return
    compiled, shapes = _compile(problem, pilot)
    for target in TARGETS:
        yield (sampler := Nuts(problem, compiled, shapes, settings, target, pilot if several_modes else None))
        if not sampler.diverged:
            return


def _compile(problem: Problem, pilot: Parameters) -> tuple[Any, dict[str, tuple[int, ...]]]:
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.graph import graph_replace

    from bayesglm.model.pymc_model import build_pymc_model

    model, values = build_pymc_model(problem.model, problem.design), Naming(problem.model).variables(pilot)
    free = []
    for variable in model.free_RVs:
        draws, transform = values[variable.name][1], model.rvs_to_transforms[variable]
        if transform is not None:
            draws = transform.forward(pt.as_tensor(draws), *variable.owner.inputs).eval(mode="FAST_COMPILE")
        free.append(draws)
    flat = np.hstack([draws.reshape(len(pilot), -1) for draws in free])
    centre, size = flat.mean(axis=0), flat.shape[1]
    deviations = (flat - centre) / np.sqrt(len(flat))
    outputs = [output for output in model.unobserved_value_vars if output.name in values]
    with pm.Model(model=None) as whitened, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        z = pm.Flat("whitened", shape=size)
        if size <= MAX_CORRELATED and len(flat) >= 2 * size:
            point = centre + pt.dot(z, np.linalg.qr(deviations, mode="r"))
        else:
            point = centre + z * np.linalg.norm(deviations, axis=0)
        ends = np.cumsum([draws[0].size for draws in free])
        pieces = {
            model.rvs_to_values[variable]: point[end - draws[0].size : end].reshape(draws.shape[1:])
            for variable, draws, end in zip(model.free_RVs, free, ends, strict=True)
        }
        joined = pt.concatenate([output.ravel() for output in outputs])
        logp, joined = graph_replace(
            [model.logp(), joined], {old: old.type.filter_variable(new) for old, new in pieces.items()}
        )
        pm.Potential("posterior", logp)
        pm.Deterministic("values", joined)
        compiled = nutpie.compile_pymc_model(whitened, var_names=["values"])
    return compiled, {output.name: values[output.name][1].shape[1:] for output in outputs}


class Nuts:
    name = "NUTS"
    thin = 1
    modes = 1
    patience = 2

    def __init__(
        self,
        problem: Problem,
        compiled: Any,
        shapes: dict[str, tuple[int, ...]],
        settings: Settings,
        target: float,
        reference: Parameters | None,
    ) -> None:
        """`reference` has draws from all the modes, where there are several."""
        self.problem, self.compiled, self.shapes, self.settings = problem, compiled, shapes, settings
        self.target, self.reference, self.diverged = target, reference, False
        self.objection: str | None = None

    def _require_all_modes(self, x: Array) -> None:
        if self.reference is not None:
            found, expected = self.parameters(x.reshape(-1, x.shape[-1])).coef, self.reference.coef
            if (np.abs(found.mean(axis=0) - expected.mean(axis=0)) > MAX_GAP * expected.std(axis=0)).any():
                self.objection = (
                    "the posterior has several modes, and NUTS did not cross between them, as sampler='auto' does"
                )

    def run(self, draws: int, thin: int) -> Trace:
        """nutpie cannot resume, so each call warms up new chains."""
        import nutpie

        seed, chains = int(self.settings.rng.integers(2**31)), self.settings.chains
        running = nutpie.sample(
            self.compiled,
            draws=draws * thin,
            tune=TUNE,
            chains=chains,
            cores=min(CORES, chains),
            seed=seed,
            target_accept=self.target,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            with Progress("Sampling by NUTS (seconds)") as progress:
                tree = _wait(running, progress)
        except KeyboardInterrupt:
            running.cancel()
            raise
        statistics = {name: tree["sample_stats"][name].values for name in STATISTICS}
        trace = {name: values[:, thin - 1 :: thin] for name, values in statistics.items()}
        trace["diverging"] = statistics["diverging"].reshape(chains, draws, thin).any(axis=2)
        self.diverged = bool(trace["diverging"].any())
        self._require_all_modes(x := tree["posterior"]["values"].values[:, thin - 1 :: thin])
        return trace | {"x": x}

    def parameters(self, x: Array) -> Parameters:
        parts = np.split(x, np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])[:-1], axis=1)
        values = {
            name: part.reshape(len(x), *shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        return Naming(self.problem.model).parameters(values)


def _wait(running: Any, progress: Progress) -> Any:
    while True:
        try:
            return running.wait(timeout=1.0)
        except TimeoutError:
            progress.advance()
