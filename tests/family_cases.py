"""Every family with every link, and rows simulated from each, for the suites that run over them all."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from bayesglm.families import BUILT_IN, EstimatedTweedie, ExponentialFamily, Family, Observations
from bayesglm.runtime import numerical_work

LEVELS = {"classes": ("a", "b", "c", "d"), "binary": (0, 1)}
SETTINGS = {"cox": {"knots": (0.05, 0.4, 1.2, 5)}}
FAMILIES = {
    name: kind(**SETTINGS.get(name, {})).with_levels(LEVELS.get(kind.support, ()), "y")
    for name, kind in BUILT_IN.items()
}
FAMILIES["tweedie_of_any_power"] = EstimatedTweedie()
LINKED = {
    f"{name}-{link.name}": family.with_link(link.name) for name, family in FAMILIES.items() for link in family.links
}
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
every_link = pytest.mark.parametrize("family", LINKED.values(), ids=LINKED)


def of_exponential_form(families):
    chosen = {name: family for name, family in families.items() if isinstance(family, ExponentialFamily)}
    return pytest.mark.parametrize("family", chosen.values(), ids=chosen)


@dataclass(frozen=True)
class Case:
    observed: Observations
    eta: np.ndarray
    aux: np.ndarray


@numerical_work()
def case_for(family: Family, rows=12, *, weighted=False) -> Case:
    rng = np.random.default_rng(3)
    shape = (len(family.predictor_names), rows) if family.predictor_names else rows
    eta = family.link(
        rng.uniform(0.1, 0.9, shape) if family.levels or family.greatest == 1 else rng.uniform(0.5, 4, shape)
    )
    aux = rng.uniform(-1.2, -0.4, family.aux_size)
    aux[1:] -= 1.5 * (family.name == "student_t")  # so that it has four moments
    aux *= -0.3 if family.name == "cox" else 1  # a hazard that keeps falling has too long a tail to simulate
    trials = rng.integers(1, 9, rows).astype(float) if family.has_trials else None
    observed = Observations(family.sample(rng, eta, aux, trials), trials)
    return Case(replace(observed, weights=rng.uniform(0.5, 3, rows)) if weighted else observed, eta, aux)
