"""A second opinion on a case, from formulaic, statsmodels and SciPy: its MLE, and whether an error's cause is true."""

import re
import warnings
from functools import cached_property
from typing import Any

import formulaic
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg, optimize, sparse
from statsmodels.miscmodels.ordinal_model import OrderedModel

from benchmarks import sweep_quadrature
from benchmarks.sweep_cases import Case

FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "bernoulli": sm.families.Binomial,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "exponential": sm.families.Gamma,
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
    "tweedie": lambda: sm.families.Tweedie(var_power=1.5),
}
LINKS = {"log": sm.families.links.Log, "probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}
CLASSES = ("bernoulli", "binomial", "categorical", "multinomial")
TOLERANCE = 0.01
"""For a coefficient, in standard errors; for a standard error, relative."""


class Peer:
    def __init__(self, case: Case) -> None:
        self.case, self.family = case, case.family
        table = case.table[[*case.responses, *case.predictors]].replace(r"^\s*$", np.nan, regex=True).dropna()
        self.rows = table[table[list(case.responses)].any(axis=1)] if len(case.responses) > 1 else table

    @cached_property
    def matrix(self) -> Any:
        # formulaic needs plain names, and floats so that squares do not overflow.
        columns = {f"v{k}": self.rows[name].infer_objects() for k, name in enumerate(self.case.predictors)}
        table = pd.DataFrame({name: v.astype(float) if v.dtype.kind in "biu" else v for name, v in columns.items()})
        return formulaic.model_matrix(self.case.terms.format(*columns), table, na_action="raise")

    @cached_property
    def whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """X = Q·R, with Q's columns orthogonal and its first all ones: statsmodels' optimisers need that."""
        q, r = np.linalg.qr(self.matrix.to_numpy(float))
        return q * r[0, 0], r / r[0, 0]

    @cached_property
    def y(self) -> np.ndarray:
        """Numbers; or for classes, each one's count."""
        if len(self.case.responses) > 1:
            return self.rows[list(self.case.responses)].to_numpy(float)
        column = self.rows[self.case.responses[0]].infer_objects()
        if self.family in (*CLASSES, "ordinal"):
            return pd.get_dummies(column).to_numpy(float)[:, :: -1 if self.family == "bernoulli" else 1]
        return column.to_numpy(float)

    def agrees(self, fit: Any, *, restart: bool) -> bool:
        """With `restart`, statsmodels starts from the fit's own estimate, and must stay there."""
        triangle = self.whitened[1][1:, 1:] if self.family == "ordinal" else self.whitened[1]
        blocks = linalg.block_diag(*[triangle] * (len(fit.coef) // len(triangle) if len(triangle) else 0))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                result = self._fit(fit, blocks @ fit.coef.to_numpy() if restart else None)
                working = np.ravel(result.params, order="F")[: len(blocks)]
                covariance = np.asarray(result.cov_params())[: len(blocks), : len(blocks)]
            except ValueError, np.linalg.LinAlgError:
                return False
            back = np.linalg.inv(blocks)
            coef, se = back @ working, np.sqrt(np.diag(back @ covariance @ back.T))
        slack = 1e-9 * np.abs(coef).max(initial=0)  # a perfect fit's standard errors are rounding noise
        gaps = np.maximum(np.abs(coef - fit.coef), np.abs(se - fit.se))
        return fit.nobs == len(self.rows) and bool((gaps <= TOLERANCE * se + slack * (se < slack)).all())

    def _fit(self, fit: Any, start: np.ndarray | None) -> Any:
        x, y, quiet = self.whitened[0], self.y, {"disp": False, "maxiter": 200}
        if self.family in ("categorical", "multinomial"):
            rows, classes = np.divmod(np.repeat(np.arange(y.size), y.ravel().astype(int)), y.shape[1])
            return sm.MNLogit(classes, x[rows]).fit(start, **quiet)
        if self.family == "ordinal":
            model = OrderedModel(y.argmax(axis=1), x[:, 1:], distr="logit")
            start = None if start is None else np.append(start, model.start_params[len(start) :])
            return model.fit(start, method="bfgs", gtol=1e-8, disp=False, maxiter=2000)
        if self.family == "negative_binomial" and start is not None and self.is_overdispersed():
            # Fisher scoring can leave even the maximum where the model fits badly, and Newton's method cannot.
            both = np.append(start, 1 / fit.params["theta"])
            found = sm.NegativeBinomial(y, x).fit(both, **quiet).params
            family = sm.families.NegativeBinomial(alpha=found[-1])
            return sm.GLM(y, x, family).fit(found[:-1], method="newton", max_start_irls=0, cov_type="eim")
        if self.family == "negative_binomial":
            alpha = sm.NegativeBinomial(y, x).fit(**quiet).params[-1] if self.is_overdispersed() else 0
            family = sm.families.NegativeBinomial(alpha=alpha) if alpha else sm.families.Poisson()
        else:
            family = self._glm_family()
        scale = 1.0 if self.family == "exponential" else None
        weights = None if self.case.weights is None else self.case.weights[self.rows.index].to_numpy()
        return sm.GLM(y, x, family, var_weights=weights).fit(start, scale=scale, tol=1e-12, maxiter=200)

    def _glm_family(self) -> Any:
        return FAMILIES[self.family](*([LINKS[self.case.link]()] if self.case.link else []))

    def by_quadrature(self, fit: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """A group model's coefficients and their sds, under the fit's priors on variances, where they can be had."""
        case, priors, (x, triangle) = self.case, fit._model.priors, self.whitened
        codes = pd.factorize(case.table.loc[self.rows.index, case.group])[0]
        sds = [lambda sd, p=p: -(p.nu + 1) / 2 * np.log1p((sd / p.sigma) ** 2 / p.nu) for p in priors.groups[0]]
        lengths = np.linalg.norm(triangle, axis=0)
        x = x @ (triangle / lengths)
        with np.errstate(all="ignore"):
            if self.family == "gaussian":
                slope = None if case.slope is None else self.rows[case.slope].to_numpy(float)
                found = sweep_quadrature.gaussian(
                    x, self.y, codes, slope, lambda sigma: -priors.aux["sigma"].rate * sigma, sds
                )
            elif case.slope or self.family not in ("bernoulli", "binomial", "poisson") or self._is_separated():
                return None
            else:
                y, trials = (self.y, None) if self.family == "poisson" else (self.y[:, 0], self.y.sum(axis=1))
                found = sweep_quadrature.scalar_term(x, y, trials, codes, sds[0])
        return found[0] / lengths, found[1] / lengths

    def is_overdispersed(self) -> bool:
        """Whether the likelihood rises as the negative binomial leaves the Poisson."""
        mean = sm.GLM(self.y, self.whitened[0], sm.families.Poisson()).fit().mu
        return bool(((self.y - mean) ** 2 - self.y).sum() > 0)

    def true_cause(self, message: str) -> str | None:
        """The kind of cause that an error or warning names, if the data bears it out."""
        named = [self.rows[name] for name in self.case.predictors if name in message]
        checks = {
            "no complete rows": ("No rows are left", lambda: self.rows.empty),
            "a factor of one level": ("only one level", lambda: any(column.nunique() == 1 for column in named)),
            "an identifier or too many levels": ("identifies", lambda: any(c.nunique() > 70 for c in named)),
            "numbers or dates as text": ("holds (mostly )?(numbers|dates)", lambda: any(map(_has_figures, named))),
            "a level typed in two ways": ("typed in two ways", lambda: any(map(_has_respelling, named))),
            "infinite values": ("infinite", lambda: np.isinf(self.case.table.select_dtypes("number")).any(axis=None)),
            "too few values for a term": ("Cannot build", lambda: any(map(_is_tied, named))),
            "a constant response": ("constant in the rows used:|from 2 to|two classes", self._has_constant_response),
            "as many columns as rows": ("as many|more than the rows|Beyond", self._is_too_wide),
            "collinear or constant columns": ("collinear|is constant in the rows used", self._is_collinear),
            "no noise": ("exactly, with no noise", self._is_exact),
            "no valid means": ("No valid starting point", self._has_no_positive_predictor),
            "a mean that overflows": ("too large for floating point", self._has_overflowing_mean),
            "separation": ("has no maximum", self._is_separated),
            "no overdispersion": ("theta grows without bound", lambda: not self.is_overdispersed()),
        }
        with warnings.catch_warnings(action="ignore"):
            return next((kind for kind, (says, holds) in checks.items() if re.search(says, message) and holds()), None)

    def _has_constant_response(self) -> bool:
        return len(self.rows[list(self.case.responses)].drop_duplicates()) == 1

    def _is_too_wide(self) -> bool:
        predictors = self.y.shape[1] - 1 if self.family in CLASSES else 1
        return self.matrix.shape[1] >= len(self.rows) or self.matrix.shape[1] * predictors > 6000

    def _is_collinear(self) -> bool:
        lengths = np.linalg.norm(self.matrix, axis=0)
        return not lengths.all() or np.linalg.matrix_rank(self.matrix / lengths, tol=1e-10) < len(lengths)

    def _is_exact(self) -> bool:
        target, columns = self._glm_family().link(self.y), self.whitened[0]
        if self.case.group:
            columns = np.hstack([columns, pd.get_dummies(self.case.table.loc[self.rows.index, self.case.group])])
        return bool((target - columns @ np.linalg.lstsq(columns, target)[0]).var() < 1e-12 * target.var())

    def _has_no_positive_predictor(self) -> bool:
        x = self.whitened[0]
        return optimize.linprog(np.zeros(x.shape[1]), -x, -np.ones(len(x)), bounds=(None, None)).status == 2

    def _has_overflowing_mean(self) -> bool:
        """At the maximum of a negative binomial likelihood with θ = 1, written on the log scale."""
        x, y = self.whitened[0], self.y
        found = optimize.minimize(lambda w: ((y + 1) * np.logaddexp(0, x @ w) - y * (x @ w)).sum(), np.zeros(len(x.T)))
        return self.family == "negative_binomial" and bool((x @ found.x).max() > np.log(np.finfo(float).max))

    def _is_separated(self) -> bool:
        """Whether some direction raises a row's likelihood and lowers none, which is a linear programme."""
        x, y = self.matrix.to_numpy(float), self.y
        x = sparse.csr_array(x / np.abs(x).max(axis=0))
        if self.family in CLASSES:
            unit = np.eye(y.shape[1])
            pairs = [(a, b) for a in range(len(unit)) for b in range(len(unit)) if a != b]
            gains = [sparse.kron((unit[[a]] - unit[[b]])[:, 1:], x[y[:, a] > 0]) for a, b in pairs]
        elif self.family == "ordinal":
            cuts = np.eye(y.shape[1] - 1)
            rows = [(sign, k, y[:, k + (sign < 0)] > 0) for k in range(len(cuts)) for sign in (1, -1)]
            gains = [sign * sparse.hstack([-x[at], np.tile(cuts[k], (at.sum(), 1))]) for sign, k, at in rows]
        else:
            gains = [-x, x[y > 0]]
        gain = sparse.vstack(gains)
        best = optimize.linprog(-gain.sum(axis=0), -gain, np.zeros(gain.shape[0]), bounds=(-1, 1))
        return best.success and -best.fun > 1e-6


def _has_figures(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and column.drop_duplicates().astype(str).str.contains(r"\d").mean() >= 0.5


def _has_respelling(column: pd.Series) -> bool:
    return column.astype(str).str.strip().str.removesuffix(".").str.lower().nunique() < column.nunique()


def _is_tied(column: pd.Series) -> bool:
    """Too few values for the sweep's polynomial and spline, or a median on the boundary, where no knot can be."""
    return column.dtype.kind in "iuf" and (column.nunique() <= 4 or column.median() in (column.min(), column.max()))
