"""Worlds with heavy tails or a formula for sigma, with none of bayesglm's own code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.calibration.worlds import INTERCEPT, World

LOG_SIGMA_SD, NU = 0.4, (4, 0.5)


@dataclass(frozen=True)
class Spread(World):
    modelled: bool = False
    """Whether sigma has a formula."""

    @property
    def label(self) -> str:
        return super().label + ", sigma ~ x0" * self.modelled

    @property
    def formula(self) -> str:
        return super().formula + "; sigma ~ x0" * self.modelled

    @property
    def model(self) -> dict[str, Any]:
        return {"family": self.family}

    @property
    def priors(self) -> dict[str, Any]:
        given, own = super().priors, {"nu": bg.Gamma(*NU)} if self.family == "student_t" else {}
        if not self.modelled:
            return given | {"aux_prior": own | {"sigma": bg.LogNormal(0, LOG_SIGMA_SD)}}
        by_name = {f"x{j}": given["prior"] for j in range(self.slopes)}
        by_name |= dict.fromkeys(["sigma|Intercept", "sigma|x0"], bg.Normal(0, LOG_SIGMA_SD))
        return given | {"prior": by_name, "aux_prior": own or None}

    def _attempt(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame | None]:
        x = rng.standard_normal((self.rows, self.slopes))
        x -= x.mean(axis=0)  # where the intercepts' priors apply
        data, truth = pd.DataFrame(x).add_prefix("x"), {"Intercept": rng.normal(*INTERCEPT)}
        slopes = self._slopes(rng, x.std(axis=0), 1.0, truth)
        truth |= {f"x{j}": value for j, value in enumerate(slopes)}
        mu = truth["Intercept"] + x @ slopes + self._group_effects(rng, data, truth)
        level, trend = rng.normal(0, LOG_SIGMA_SD, 2)
        truth |= {"sigma|Intercept": level, "sigma|x0": trend} if self.modelled else {"sigma": np.exp(level)}
        noise = rng.standard_normal(self.rows)
        if self.family == "student_t":
            truth["nu"] = rng.gamma(NU[0]) / NU[1]
            noise = rng.standard_t(truth["nu"], self.rows)
        return truth, data.assign(y=mu + np.exp(level + self.modelled * trend * x[:, 0]) * noise)


WORLDS = [
    Spread("student_t", 30),
    Spread("student_t", 48, groups="(1|g)"),
    Spread("gaussian", 30, modelled=True),
    Spread("student_t", 48, groups="(1|g)", modelled=True),
]
