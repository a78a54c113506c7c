"""Draws parameters from fixed priors, and data from them, with none of bayesglm's own code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg

INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
}
LINKS = {"gaussian": "identity"} | dict.fromkeys(["bernoulli", "binomial", "ordinal"], "logit")
OWN = {
    "gaussian": ("sigma", 1.0),
    "gamma": ("shape", 8.0),
    "inverse_gaussian": ("shape", 8.0),
    "negative_binomial": ("theta", 4.0),
    "tweedie": ("phi", 1.0),
    "ordinal": ("gaps", 1.5),
}
"""Each family's own parameter, and the scale of its half-normal prior."""
FAMILIES = [
    *("gaussian", "bernoulli", "binomial", "poisson", "exponential", "gamma", "inverse_gaussian"),
    *("negative_binomial", "tweedie", "categorical", "multinomial", "ordinal"),
]
CLASSES = ["a", "b", "c"]
INTERCEPT, GROUP_SD, LEVELS = (0.5, 0.7), 0.7, 8


@dataclass(frozen=True)
class World:
    family: str
    rows: int
    link: str | None = None
    slopes: int = 2
    groups: str = ""
    """Nothing, "(1|g)", "(x0|g)" or "(1|g) + (1|h)"."""
    prior: str = "Normal"
    """On the slopes: Normal, Laplace or StudentT; or Ridge, Lasso or Horseshoe, whose scale is learned."""
    stacked: bool = False
    """Each row has one non-zero predictor, so that one fit holds many nearly independent slopes."""

    @property
    def label(self) -> str:
        extras = [self.link, self.groups, self.prior != "Normal" and self.prior]
        return ", ".join(filter(None, [self.family, *extras]))

    @property
    def by_class(self) -> bool:
        return self.family in ("categorical", "multinomial")

    @property
    def formula(self) -> str:
        response = {"binomial": "cbind(y, n - y)", "multinomial": "cbind(a, b, c)"}.get(self.family, "y")
        return f"{response} ~ " + " + ".join(filter(None, [*(f"x{j}" for j in range(self.slopes)), self.groups]))

    @property
    def model(self) -> dict[str, Any]:
        family = bg.families.Tweedie(1.5) if self.family == "tweedie" else self.family
        return {"family": family, "link": None if self.by_class else self._link}

    @property
    def priors(self) -> dict[str, Any]:
        fixed = {"Normal": bg.Normal(0, 0.6), "Laplace": bg.Laplace(0, 0.4), "StudentT": bg.StudentT(5, 0, 0.4)}
        return {
            "prior": fixed.get(self.prior) or getattr(bg, self.prior)(),
            "intercept_prior": bg.Normal(*INTERCEPT),
            "aux_prior": bg.HalfNormal(OWN[self.family][1]) if self.family in OWN else None,
            "group_prior": bg.HalfNormal(GROUP_SD) if self.groups else None,
        }

    @property
    def _link(self) -> str:
        return self.link or LINKS.get(self.family, "log")

    def draws(self, fit: Any) -> pd.DataFrame:
        """Of what is ranked."""
        return fit.draws

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame]:
        """The truth, under the names of `fit.params`, and a table.

        Tables that cannot be fitted are drawn again. That depends on the table alone, so it changes no posterior.
        """
        while True:
            with np.errstate(all="ignore"):
                truth, data = self._attempt(rng)
            if data is not None:
                return truth, data

    def _attempt(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame | None]:
        x = rng.standard_normal((self.rows, self.slopes))
        if self.stacked:
            x *= np.arange(self.rows)[:, None] % self.slopes == np.arange(self.slopes)
        data = pd.DataFrame(x).add_prefix("x")
        truth: dict[str, float] = {}
        name, scale = OWN.get(self.family, ("", 0.0))
        own = np.abs(rng.normal(0, scale, 2))
        etas = []
        for prefix in [f"{level}|" for level in CLASSES[1:]] if self.by_class else [""]:
            slopes = self._slopes(rng, x.std(axis=0), own[0] if self.family == "gaussian" else 1.0, truth)
            intercept = rng.normal(*INTERCEPT) - x.mean(axis=0) @ slopes
            truth |= {f"{prefix}Intercept": intercept} | {f"{prefix}x{j}": value for j, value in enumerate(slopes)}
            etas.append(intercept + x @ slopes + self._group_effects(rng, data, truth))
        if self.family == "ordinal":
            cutpoints = np.cumsum([0, *own]) - np.cumsum([0, *own]).mean()
            intercept = truth.pop("Intercept")
            truth |= {f"cutpoint[{k + 1}]": value - intercept for k, value in enumerate(cutpoints)}
            y = np.digitize(etas[0] + rng.logistic(size=self.rows), cutpoints)
            return truth, data.assign(y=y) if len(set(y)) == 4 else None
        truth |= {name: own[0]} if name else {}
        columns = self._classes(rng, etas) if self.by_class else self._numbers(rng, etas[0], own[0])
        return truth, None if columns is None else data.assign(**columns)

    def _slopes(self, rng: np.random.Generator, sd: np.ndarray, noise: float, truth: dict[str, float]) -> np.ndarray:
        count, share = self.slopes, self.slopes**-0.5
        if self.prior == "Horseshoe":
            truth["shrinkage"] = abs(rng.standard_cauchy()) * 2 / (count - 1) / np.sqrt(self.rows)
            scales = ((truth["shrinkage"] * rng.standard_cauchy(count)) ** -2 + 2.5**-2) ** -0.5
            return rng.normal(0, scales) / sd
        if self.prior in ("Ridge", "Lasso"):
            truth["shrinkage"] = share * (
                abs(rng.standard_cauchy()) if self.family == "gaussian" else rng.exponential(2.5)
            )
            return (rng.normal if self.prior == "Ridge" else rng.laplace)(0, truth["shrinkage"] * noise, count) / sd
        draws = {"Normal": rng.normal(0, 0.6, count), "Laplace": rng.laplace(0, 0.4, count)}
        return draws.get(self.prior, 0.4 * rng.standard_t(5, count))

    def _group_effects(self, rng: np.random.Generator, data: pd.DataFrame, truth: dict[str, float]) -> Any:
        total = 0.0
        for factor in (factor for factor in "gh" if f"|{factor})" in self.groups):
            codes = rng.permutation(self.rows) % LEVELS
            data[factor], sd, z = codes, np.abs(rng.normal(0, GROUP_SD, 2)), rng.standard_normal((2, LEVELS))
            truth[f"sd(Intercept|{factor})"], total = sd[0], total + sd[0] * z[0, codes]
            if "x0" in self.groups:
                cor = rng.uniform(-1, 1)
                truth |= {f"sd(x0|{factor})": sd[1], f"cor(Intercept,x0|{factor})": cor}
                total = total + sd[1] * (cor * z[0] + np.sqrt(1 - cor**2) * z[1])[codes] * data["x0"].to_numpy()
        return total

    def _classes(self, rng: np.random.Generator, etas: list[np.ndarray]) -> dict[str, Any] | None:
        shares = special.softmax([np.zeros(self.rows), *etas], axis=0).T
        counts = rng.multinomial(1 if self.family == "categorical" else rng.integers(1, 5, self.rows), shares)
        if not counts.any(axis=0).all():
            return None
        return {"y": np.array(CLASSES)[counts.argmax(axis=1)]} | dict(zip(CLASSES, counts.T, strict=True))

    def _numbers(self, rng: np.random.Generator, eta: np.ndarray, own: float) -> dict[str, Any] | None:
        mu, trials = INVERSE_LINKS[self._link](eta), rng.integers(1, 5, self.rows)
        if self.link in ("inverse", "identity", "inverse_squared") and (eta <= 0).any():
            return None  # the prior is truncated to valid means
        y = {
            "gaussian": lambda: rng.normal(mu, own),
            "bernoulli": lambda: rng.binomial(1, mu),
            "binomial": lambda: rng.binomial(trials, mu),
            "poisson": lambda: rng.poisson(mu),
            "exponential": lambda: rng.exponential(mu),
            "gamma": lambda: rng.gamma(own, mu / own),
            "inverse_gaussian": lambda: rng.wald(mu, own),
            "negative_binomial": lambda: rng.poisson(rng.gamma(own, mu / own)),
            "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mu) / own), own * np.sqrt(mu) / 2),
        }[self.family]()
        underflow = self.family in ("gamma", "inverse_gaussian") and y.min() <= 0
        return None if underflow or not np.ptp(y) else {"y": y, "n": trials}


CONSTANTS = {
    "zero_inflated_poisson": ("zi",),
    "zero_inflated_negative_binomial": ("theta", "zi"),
    "zero_inflated_binomial": ("zi",),
    "hurdle_poisson": ("hu",),
    "hurdle_negative_binomial": ("theta", "hu"),
    "hurdle_gamma": ("shape", "hu"),
    "hurdle_lognormal": ("sigma", "hu"),
    "beta": ("phi",),
    "beta_binomial": ("phi",),
    "ordered_beta": ("phi", "zero", "one"),
    "tweedie": ("phi", "power"),
}
GAMMA_PRIORS = {"theta": (3, 1), "shape": (3, 1), "sigma": (4, 5), "phi": (4, 1), "power": (8, 8)}
ODDS_SCALE = 0.5


@dataclass(frozen=True)
class ZerosOrShares(World):
    """A family of `CONSTANTS`. The priors of chances, and of a Tweedie's power less 1, are on their odds."""

    @property
    def label(self) -> str:
        return super().label + ", any power" * (self.family == "tweedie")

    @property
    def formula(self) -> str:
        counted = self.family in ("zero_inflated_binomial", "beta_binomial")
        return super().formula.replace("y ~", "cbind(y, n - y) ~") if counted else super().formula

    @property
    def model(self) -> dict[str, Any]:
        return {"family": self.family}

    @property
    def priors(self) -> dict[str, Any]:
        own = {
            name: bg.Gamma(*GAMMA_PRIORS[name]) if name in GAMMA_PRIORS else bg.HalfNormal(ODDS_SCALE)
            for name in CONSTANTS[self.family]
        }
        return super().priors | {"aux_prior": own}

    def _attempt(self, rng: np.random.Generator) -> tuple[dict[str, float], pd.DataFrame | None]:
        x = rng.standard_normal((self.rows, self.slopes))
        data, truth = pd.DataFrame(x).add_prefix("x"), dict[str, float]()
        slopes = self._slopes(rng, x.std(axis=0), 1.0, truth)
        truth |= {"Intercept": rng.normal(*INTERCEPT) - x.mean(axis=0) @ slopes}
        truth |= {f"x{j}": value for j, value in enumerate(slopes)}
        eta = truth["Intercept"] + x @ slopes + self._group_effects(rng, data, truth)
        for name in CONSTANTS[self.family]:
            if name in GAMMA_PRIORS:
                value = rng.gamma(GAMMA_PRIORS[name][0]) / GAMMA_PRIORS[name][1]
                truth[name] = 1 + value / (1 + value) if name == "power" else value
            else:
                truth[name] = 1 - 1 / (1 + abs(rng.normal(0, ODDS_SCALE)))
        if self.family == "ordered_beta":
            zero, one = truth.pop("zero"), truth.pop("one")
            truth |= {"cutpoint[1]": special.logit(zero), "cutpoint[2]": -special.logit(one * (1 - zero))}
        trials = rng.integers(2, 9, self.rows)
        y = self._response(rng, eta, trials, truth)
        return truth, data.assign(y=y, n=trials) if np.ptp(y) > 0 else None

    def _response(self, rng: np.random.Generator, eta: np.ndarray, trials: np.ndarray, own: dict[str, float]) -> Any:
        mu, chance = np.exp(eta), special.expit(eta)
        if self.family == "tweedie":
            phi, p = own["phi"], own["power"]
            count = rng.poisson(mu ** (2 - p) / (phi * (2 - p)))
            return rng.gamma(count * (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1))
        if "beta" in self.family:
            share = rng.beta(chance * own["phi"], (1 - chance) * own["phi"])
            if self.family == "beta_binomial":
                return rng.binomial(trials, share)
            share = np.where((share > 0) & (share < 1), share, np.nan)  # one that rounds to an end cannot be fitted
            if self.family == "beta":
                return share
            kind = np.digitize(eta + rng.logistic(size=self.rows), [own["cutpoint[1]"], own["cutpoint[2]"]])
            return np.choose(kind, [0, share, 1])
        draw = {
            "poisson": lambda: rng.poisson(mu),
            "negative_binomial": lambda: rng.poisson(rng.gamma(own["theta"], mu / own["theta"])),
            "binomial": lambda: rng.binomial(trials, chance),
            "gamma": lambda: rng.gamma(own["shape"], mu / own["shape"]),
            "lognormal": lambda: rng.lognormal(eta, own["sigma"]),
        }[self.family.removeprefix("zero_inflated_").removeprefix("hurdle_")]
        y = draw()
        while "hu" in own and not y.all():
            y = np.where(y > 0, y, draw())
        return y * (rng.random(self.rows) > own.get("zi", own.get("hu")))
