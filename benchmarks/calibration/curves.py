"""Worlds with a smooth, a monotone effect or a series, with none of bayesglm's own code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.calibration.worlds import GROUP_SD, INTERCEPT, INVERSE_LINKS, World

KNOTS = np.array([0, 0.7, 1.1, 2, 2.6, 3.9, 4.3, 5, 6.2, 7])
"""A smooth's only values, so that its 10 functions are the whole natural cubic spline."""
STEPS, SLOPE_SD, WIGGLE_SD = 4, 0.2, 0.6


def wiggle_root() -> np.ndarray:
    """Of the covariance whose precision is ∫f″² (Green and Silverman, 1994), with a mean variance of 1."""
    gaps = np.diff(KNOTS)
    second = np.diff(np.diff(np.eye(len(KNOTS)), axis=0) / gaps[:, None], axis=0)
    overlap = np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    precisions, directions = np.linalg.eigh(second.T @ np.linalg.solve(overlap, second))
    root = directions[:, 2:] / np.sqrt(precisions[2:])
    return root * np.sqrt(len(KNOTS) / np.sum(root**2))


@dataclass(frozen=True)
class Curved(World):
    term: str = "s(x)"
    """Or "mo(x)" or "ar1(x)". The family is Gaussian, Poisson or Bernoulli."""

    @property
    def label(self) -> str:
        return f"{super().label}, {self.term}"

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(filter(None, [self.term, self.groups]))

    @property
    def _latent(self) -> bool:
        return self.term == "ar1(x)" and self.family != "gaussian"

    @property
    def priors(self) -> dict[str, Any]:
        by_term = {
            "s(x)": {"linear(x)": bg.Normal(0, SLOPE_SD), "s(x)": bg.HalfNormal(WIGGLE_SD)},
            "mo(x)": {"mo(x)": bg.Normal(0, 1)},
        }
        own = {"group_prior": bg.HalfNormal(GROUP_SD)} if self._latent else {}
        return super().priors | {"prior": by_term.get(self.term)} | own

    def draws(self, fit: Any) -> pd.DataFrame:
        """A smooth is also ranked by its values."""
        if self.term != "s(x)":
            return fit.draws
        curve = fit.predictive({"x": KNOTS[::3]}, groups=False).mean_draws("link")
        return fit.draws.join(pd.DataFrame(curve, fit.draws.index).add_prefix("f"))

    def _attempt(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame | None]:
        truth, sigma = {"Intercept": rng.normal(*INTERCEPT)}, abs(rng.normal())
        noise = rng.standard_normal(self.rows)
        if self.term == "s(x)":
            truth["sd(s(x))"] = abs(rng.normal(0, WIGGLE_SD))
            curve = rng.normal(0, SLOPE_SD) * (KNOTS - KNOTS.mean())
            curve += truth["sd(s(x))"] * wiggle_root() @ rng.standard_normal(len(KNOTS) - 2)
            truth |= {f"f{j}": truth["Intercept"] + value for j, value in enumerate(curve[::3])}
            x, effect = np.resize(KNOTS, self.rows), np.resize(curve, self.rows)
        elif self.term == "mo(x)":
            levels = np.append(0, rng.normal() * np.cumsum(rng.dirichlet(np.ones(STEPS))))
            truth |= {f"mo(x)[T.{level}]": levels[level] for level in range(1, STEPS + 1)}
            effect = levels[x := np.arange(self.rows) % (STEPS + 1)]
            truth["Intercept"] -= effect.mean()  # its prior is at the predictors' means
        else:
            x, effect = np.delete(np.arange(self.rows + 3), [5, 11, 12]), np.zeros(self.rows)
            truth["rho"] = rng.uniform(-1, 1)
            noise = np.linalg.cholesky(truth["rho"] ** np.abs(x[:, None] - x)) @ noise
            if self._latent:
                truth["sd(Intercept|ar1(x))"] = abs(rng.normal(0, GROUP_SD))
                effect = truth["sd(Intercept|ar1(x))"] * noise
        data = pd.DataFrame({"x": x})
        mu = INVERSE_LINKS[self._link](truth["Intercept"] + effect + self._group_effects(rng, data, truth))
        if self.family == "gaussian":
            return truth | {"sigma": sigma}, data.assign(y=mu + sigma * noise)
        y = rng.poisson(mu) if self.family == "poisson" else rng.binomial(1, mu)
        return truth, data.assign(y=y) if np.ptp(y) else None


WORLDS = [
    Curved("gaussian", 30),
    Curved("bernoulli", 100),
    Curved("poisson", 40, groups="(1|g)"),
    Curved("gaussian", 25, term="mo(x)"),
    Curved("bernoulli", 60, term="mo(x)"),
    Curved("gaussian", 30, term="ar1(x)"),
    Curved("poisson", 40, term="ar1(x)"),
]
