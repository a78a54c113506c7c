"""Holds the density that the fast samplers draw from to the PyMC model, which is its definition."""

from contextlib import suppress

import numpy as np
from numpy.testing import assert_allclose

from bayesglm.api.fitting import design_for, ready_to_sample
from bayesglm.inference.adaptation import adapted
from bayesglm.inference.optimize.mode import initial_point
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.problem import Problem
from bayesglm.model.resolution import PriorChoices
from bayesglm.model.variables import Naming
from bayesglm.runtime import numerical_work


@numerical_work()
def problem_for(formula, data, family="gaussian", link=None, weights=None, frequency=None, **priors):
    design = design_for(formula, data, family, link, weights, frequency, None)
    choices = PriorChoices(**priors)
    return ready_to_sample(adapted(Problem.of(design, choices), choices)).with_geometry()


@numerical_work()
def points_in(problem, count=4):
    """Valid parameter vectors, some standard errors apart."""
    start = initial_point(problem, problem.posterior)
    steps = np.random.default_rng(0).normal(size=(8 * count, len(start)))
    x = start + steps @ inverse_root(problem.posterior.curvature(start)[2]).T * 0.7
    x = x[np.isfinite(problem.posterior.value(x))][:count]
    assert len(x) == count
    return x


@numerical_work()
def pymc_logp(problem, x):
    """On the scale of log aux, as the fast density is: PyMC's own transform differs from it by a constant factor."""
    import pytensor
    from pymc.logprob.utils import ParameterValueError
    from pytensor.compile import Mode

    from bayesglm.model.pymc_model import build_pymc_model

    model = build_pymc_model(problem.model, problem.design)
    logp = pytensor.function(model.value_vars, model.logp(), mode=Mode("py", None), on_unused_input="ignore")
    named, columns = Naming(problem.model).variables(problem.parameters(x)), []
    for variable in model.value_vars:
        name = model.values_to_rvs[variable].name
        assert variable.name in (name, f"{name}_log__")
        columns.append(named[name][1] if variable.name == name else np.log(named[name][1]))
    found = np.full(len(x), -np.inf)
    for number, point in enumerate(zip(*columns, strict=True)):
        with suppress(ParameterValueError):  # PyMC's own compilation turns this into −∞
            found[number] = logp(*map(np.asarray, point))
    return found


def assert_density_is_pymcs(*arguments, **options):
    problem = problem_for(*arguments, **options)
    x = points_in(problem)
    with numerical_work():
        ours, theirs = problem.posterior.value(x), pymc_logp(problem, x)
    assert np.ptp(theirs) > 0.01
    assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-7)
    return problem
