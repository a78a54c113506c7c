"""Worlds whose responses are censored or truncated, with none of bayesglm's own code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import interpolate, stats

import bayesglm as bg
from benchmarks.calibration.worlds import INTERCEPT, World

OWN = {"weibull": "shape", "lognormal": "sigma", "gaussian": "sigma", "gamma": "shape"}
OWN_SD = 0.4
"""Of the logarithm of each family's own parameter."""
KNOTS = np.array([0.1, 0.5, 2.0])
RIGHT, LATE, INTERVAL = "Surv(time, event)", "Surv(entry, time, event)", "interval(low, high)"
TOBIT, TRUNCATED = "censored(y, lower=0.5, upper=3)", "truncated(y, lower=1)"


@dataclass(frozen=True)
class Limited(World):
    response: str = RIGHT

    @property
    def label(self) -> str:
        return f"{super().label}, {self.response}"

    @property
    def formula(self) -> str:
        return super().formula.replace("y ~", f"{self.response} ~")

    @property
    def model(self) -> dict[str, Any]:
        return {"family": bg.families.Cox(tuple(KNOTS))} if self.family == "cox" else super().model

    @property
    def priors(self) -> dict[str, Any]:
        has_own = self.family in OWN or self.family == "cox"
        return super().priors | {"aux_prior": bg.LogNormal(0, OWN_SD) if has_own else None}

    def _attempt(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame | None]:
        x = rng.standard_normal((self.rows, self.slopes))
        data, truth = pd.DataFrame(x).add_prefix("x"), dict[str, float]()
        slopes = self._slopes(rng, x.std(axis=0), 1.0, truth)
        intercept = rng.normal(*INTERCEPT) - x.mean(axis=0) @ slopes
        truth |= {f"x{j}": value for j, value in enumerate(slopes)}
        eta = intercept + x @ slopes + self._group_effects(rng, data, truth)
        entry, level = rng.uniform(0, 0.3, self.rows) * (self.response == LATE), rng.random(self.rows)
        if self.family == "cox":
            y = _cox_times(rng, truth, intercept, eta, entry, level)
        else:
            own, mu = rng.lognormal(0, OWN_SD), np.exp(eta)
            truth |= {"Intercept": intercept} | ({OWN[self.family]: own} if self.family in OWN else {})
            law = {
                "weibull": stats.weibull_min(own, scale=mu),
                "lognormal": stats.lognorm(own, scale=mu),
                "gaussian": stats.norm(eta, own),
                "gamma": stats.gamma(own, scale=mu / own),
                "poisson": stats.poisson(mu),
            }[self.family]
            floor = {LATE: entry, TRUNCATED: 1 - (self.family == "poisson")}.get(self.response, -np.inf)
            y = law.isf(level * law.sf(floor))
        stop = entry + rng.exponential(3, self.rows)
        visits = np.sort(rng.exponential(2, (2, self.rows)), axis=0)
        ends, place = np.vstack([np.full(self.rows, np.nan), visits, np.full(self.rows, np.nan)]), (y > visits).sum(0)
        low, high = (ends[place + k, np.arange(self.rows)] for k in (0, 1))
        data = data.assign(y=y, entry=entry, time=np.minimum(y, stop), event=y <= stop, low=low, high=high)
        seen = {TOBIT: (y > 0.5) & (y < 3), INTERVAL: place == 1, TRUNCATED: y > 1}.get(self.response, y <= stop)
        return truth, data if seen.sum() > 1 and np.isfinite(y).all() else None


def _cox_times(
    rng: np.random.Generator, truth: dict[str, float], intercept: float, eta: Any, entry: Any, level: Any
) -> np.ndarray:
    """From the smooth hazard itself, on a grid far finer than the fit's."""
    logs = np.log(KNOTS)
    heights = np.append(0, np.cumsum(rng.normal(0, OWN_SD, len(KNOTS) - 1) * np.sqrt(1 + np.diff(logs) ** 2)))
    heights -= heights.mean()
    truth |= {f"log_baseline[{k}]": intercept + height for k, height in enumerate(heights, 1)}
    grid = np.append(0, np.geomspace(1e-3, 1e6, 20_000))
    middles = np.clip(np.log((grid[1:] + grid[:-1]) / 2), logs[0], logs[-1])
    hazard = np.exp(interpolate.make_interp_spline(logs, heights, bc_type="natural")(middles))
    cumulative = np.append(0, np.cumsum(hazard * np.diff(grid)))
    return np.interp(np.interp(entry, grid, cumulative) - np.log(level) * np.exp(-eta), cumulative, grid)


WORLDS = [
    *(Limited(family, 30, response="y") for family in ("weibull", "lognormal")),
    *(Limited(family, 30) for family in ("weibull", "lognormal", "gamma", "cox")),
    *(Limited(family, 30, response=form) for family in ("weibull", "cox") for form in (LATE, INTERVAL)),
    *(Limited(family, 30, response=form) for family in ("gaussian", "poisson") for form in (TOBIT, TRUNCATED)),
    *(Limited(family, 48, groups="(1|g)") for family in ("weibull", "lognormal", "cox")),
]
