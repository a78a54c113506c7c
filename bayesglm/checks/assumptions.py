"""The report on a model's assumptions: which checks suit it, their verdicts, and what to do about each."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from bayesglm.checks.collinearity import MAX_COLUMNS, predictor_vif
from bayesglm.checks.hazards import Drift, assumes_proportional_hazards, drift
from bayesglm.checks.prior_influence import shrinks
from bayesglm.checks.residuals import Fitted
from bayesglm.checks.statistics import Evidence, Outcome
from bayesglm.design.design import Design
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family, Observations, with_zeros
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.page import Displayed, Page, number
from bayesglm.results.uncertainty import uncertain_parameters

LIMITS = {
    "linearity": 0.1,
    "independence": 0.1,
    "multicollinearity": 10.0,
    "homoskedasticity": 0.2,
    "normality": 0.1,
    "dispersion": 0.2,
    "zeros": 0.1,
    "proportional hazards": 0.1,
}
"""The size from which a violation matters."""
MIN_ROWS = 5
MAX_OCCURRENCES = 200_000
"""Rows that repeat more often than this, in all, are sampled."""
NOT_ASSUMED, NOT_TESTED = "not assumed", "not tested"


@dataclass(frozen=True, repr=False, eq=False)
class Assumptions(Displayed):
    table: pd.DataFrame
    """A row for each check. `ok` is missing where there could be no test."""
    formula: str
    alpha: float
    residual_kind: str
    notes: list[str]
    predictor_label: str
    panels: dict[str, Array]
    """For the plot: each row's `predictor` and `residual`, any `curved` one, and the `zeros` seen and expected."""
    vif: pd.Series | None
    curved: str | None
    """The predictor in which the residuals follow a curve, if there is one."""
    drifting: str | None = None
    """The column whose hazard ratio changes most with time, where that is tested."""

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return bool(self.table["ok"].all())

    @property
    def failed(self) -> list[str]:
        return list(self.table.index[~self.table["ok"].fillna(True)])

    def page(self) -> Page:
        table = self.table[self.table["test"] != NOT_ASSUMED]
        verdicts = ["" if pd.isna(ok) else "ok" if ok else "FAILS" for ok in table["ok"]]
        shown = table[["test", "statistic", "p_value", "size"]].assign(limit=[f"{LIMITS[k]:g}" for k in table.index])
        title = f"Assumptions in doubt: {', '.join(self.failed)}" if self.failed else "Assumptions: no check fails"
        advice = [f"{name.capitalize()}: {text}" for name, text in table["advice"].items() if text]
        rule = f"A check fails when p < {self.alpha:g} and the size of the violation passes its limit."
        facts = {"Formula": self.formula, "Residuals": self.residual_kind}
        return Page(title, facts, {"": shown.assign(verdict=verdicts)}, [*advice, *self.notes, rule])


def check_assumptions(
    model: Model, estimate: Estimate, design: Design, fitted: Fitted, alpha: float, rng: np.random.Generator
) -> Assumptions:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise BayesGLMError(f"alpha must lie between 0 and 1, such as 0.01, not {alpha!r}.")
    family, point = model.family, fitted.point
    shrunk = shrinks(model)
    spent = (
        point.coef.size if estimate.statistics is None else estimate.statistics.nobs - estimate.statistics.residual_dof
    )
    kind = "Pearson" if family.quadratic else "randomised quantile" if _has_jumps(model) else "quantile"
    if (estimate.method == "mcmc" and shrunk) or point.groups:
        # Shrinkage distorts the residuals at the mean. At one draw they are distributed as the errors are.
        draws = uncertain_parameters(model, estimate)
        fitted = replace(fitted, point=draws.take(rng.integers(len(draws), size=1)))
        kind, spent = f"{kind}, at one {'posterior ' * (estimate.method == 'mcmc')}draw", 0
    fitted, repeated, notes = _occurrences(family, fitted, rng)
    if fitted.rows.count < MIN_ROWS:
        raise BayesGLMError(f"Checking assumptions needs at least {MIN_ROWS} rows, not {fitted.rows.count}.")
    residuals = fitted.pearson() if family.quadratic else fitted.quantile(rng)
    if family.dispersed and np.abs(fitted.observed.y - fitted.mean).max() <= 1e-13 * np.abs(fitted.mean).max():
        raise BayesGLMError(f"The fit gives '{model.schema.response}' exactly, which leaves no residuals to check.")
    evidence = Evidence(fitted, residuals, spent, shrunk)
    vif = predictor_vif(design, point) if point.coef.shape[-1] <= min(MAX_COLUMNS, design.rows.count) else None
    judge = _Judge(model, estimate, evidence, alpha)
    rows = {
        "linearity": judge.linearity(),
        "independence": judge.independence(repeated),
        "multicollinearity": _multicollinearity(vif, shrunk),
        **judge.distribution(rng),
    }
    if assumes_proportional_hazards(fitted):
        rows["proportional hazards"] = judge.proportional_hazards()
    table = pd.DataFrame(rows.values(), list(rows), ["test", "statistic", "p_value", "size", "ok", "advice"])
    several = len(evidence.predictor) > 1
    predictor = fitted.mean[fitted.mean.sum(axis=1).argmax()] if several else evidence.predictor[0]
    panels = {"predictor": predictor, "residual": residuals / (residuals.std() if family.quadratic else 1)}
    if judge.curved:
        panels["curved"] = evidence.numeric_predictors[judge.curved[0]]
    if drifting := judge.drift if "proportional hazards" in rows else None:
        panels["hazards"] = np.stack([drifting.progress, drifting.residuals])
    if "zeros" in rows:
        panels["zeros"] = np.array(evidence.zero_counts)
    axis = "Chance of the commonest class" if several else "Fitted value" if family.quadratic else "Linear predictor"
    return Assumptions(
        table.astype({"ok": "boolean"}),
        model.schema.formula.text,
        alpha,
        kind,
        notes,
        axis,
        panels,
        vif,
        judge.curved[0] if judge.curved else None,
        drifting.column if drifting else None,
    )


def _has_jumps(model: Model) -> bool:
    return model.family.discrete or model.family.support == "nonnegative" or model.family.censored_rows > 0


def _occurrences(family: Family, fitted: Fitted, rng: np.random.Generator) -> tuple[Fitted, bool, list[str]]:
    """Each row as often as it occurred; whether any repeats; and a note if they had to be sampled."""
    repeats = fitted.family.repeats(fitted.observed)
    if repeats is None:
        return fitted, False, []
    ends = np.cumsum(repeats)
    count = min(round(ends[-1]), max(MAX_OCCURRENCES, len(repeats)))
    chosen = np.searchsorted(ends, (np.arange(count) + rng.random()) * (ends[-1] / max(count, 1)))
    rows = subset(fitted.rows, np.minimum(chosen, len(ends) - 1))
    once = fitted.family.once(rows.encoded.observed)
    notes = [f"The tests use {count:,} of the {ends[-1]:,.0f} occurrences, evenly spread."] * (count < round(ends[-1]))
    return (
        replace(fitted, family=family.for_rows(once), rows=with_observed(rows, once)),
        bool((np.diff(chosen) == 0).any()),
        notes,
    )


type Row = tuple[str, float, float, float, bool | None, str]


def _is_sorted(observed: Observations) -> bool:
    """Whether the response has few values, each in one run. A rise through distinct values may be a trend in time."""
    y = observed.y.argmax(axis=0) if observed.y.ndim == 2 else observed.y
    runs = 1 + np.count_nonzero(np.diff(y))
    return bool(2 * runs <= len(y) and runs == len(np.unique(y)))


def _skipped(reason: str) -> Row:
    return NOT_TESTED, *Outcome(), None, reason


def _multicollinearity(vif: pd.Series | None, shrunk: bool) -> Row:
    if vif is None:
        return _skipped("There are too many columns for VIFs.")
    worst = float(vif.max()) if len(vif) else 1.0
    if worst <= LIMITS["multicollinearity"]:
        return "largest VIF", worst, np.nan, worst, True, ""
    names = listing(vif[vif > LIMITS["multicollinearity"]].sort_values(ascending=False).index, 5)
    advice = "The prior shares the effect among them." if shrunk else "Drop or combine some, or use prior=Ridge()."
    cause = f"The other predictors nearly determine {names}. Predictions are sound, but single coefficients are not."
    return "largest VIF", worst, np.nan, worst, False, f"{cause} {advice}"


@dataclass(frozen=True)
class _Judge:
    model: Model
    estimate: Estimate
    evidence: Evidence
    alpha: float

    def _verdict(self, name: str, test: str, outcome: Outcome, advice: str) -> Row:
        if np.isnan(outcome).any():
            return _skipped("There are too few rows, or too many columns or classes, for this test.")
        if outcome.p_value >= self.alpha:
            return test, *outcome, True, ""
        if outcome.size <= LIMITS[name]:
            return test, *outcome, True, "The departure is detectable, but too small to matter."
        return test, *outcome, False, advice

    def linearity(self) -> Row:
        last = "a transformed response" if self.model.family.quadratic else "another link"
        advice = f"The residuals follow a curve. Try poly(x, 2), bs(x, df=5), log(x), an interaction, or {last}."
        reset = self.evidence.reset()
        if self.curved is None:
            return self._verdict("linearity", "RESET", reset, advice)
        name, curve = self.curved
        advice = (
            f"The residuals follow a curve in '{name}' (p = {max(curve.p_value, 1e-300):.2g} for a spline in it, "
            f"which is tested beside RESET). Try poly(x, 2), bs(x, df=5) or log(x) for that predictor, or {last}."
        )
        return "RESET", reset.statistic, reset.p_value, np.fmax(reset.size, curve.size), False, advice

    @cached_property
    def curved(self) -> tuple[str, Outcome] | None:
        """The predictor with the greatest curve, if any fails. It is a second test, so it is held to half of alpha."""
        failing = [
            (name, curve)
            for name, curve in self.evidence.curves().items()
            if curve.p_value < self.alpha / 2 and curve.size > LIMITS["linearity"]
        ]
        return max(failing, key=lambda pair: pair[1].size, default=None)

    def independence(self, repeated: bool) -> Row:
        if repeated:
            return _skipped("Rows that stand for several observations have no order to test.")
        if _is_sorted(self.evidence.fitted.observed):
            return _skipped("The rows are sorted by their response, which hides any other order.")
        outcome = self.evidence.durbin_watson()
        advice = (
            f"Neighbouring rows have {'similar' if outcome.statistic < 2 else 'opposite'} residuals. If their order "
            "is that of time, place or group, intervals are wrong: add a trend, a lag or (1|group), or use "
            "covariance=Clustered(column) for the MLE. Rows sorted by the response within groups look so too."
        )
        return self._verdict("independence", "Durbin-Watson", outcome, advice)

    @cached_property
    def drift(self) -> Drift | None:
        return drift(self.evidence.fitted)

    def proportional_hazards(self) -> Row:
        if self.drift is None:
            return _skipped("This test needs exact or right-censored times, a predictor, and several events a column.")
        advice = (
            f"The hazard ratio changes with time, most clearly for '{self.drift.column}', so the one reported is an "
            "average. Try family='lognormal', a formula for a Weibull's shape, or split the follow-up with "
            "Surv(start, stop, event) and give each period its own slope."
        )
        return self._verdict("proportional hazards", "Grambsch-Therneau", self.drift.outcome, advice)

    def distribution(self, rng: np.random.Generator) -> dict[str, Row]:
        family, trials = self.model.family, self.evidence.fitted.observed.trials
        has_scale = family.ordered and len(family.levels) > 2
        if family.levels and not has_scale and (trials is None or trials.max() == 1):
            free: Row = NOT_ASSUMED, *Outcome(), True, "The chances of the classes leave nothing else to assume."
            return {"homoskedasticity": free, "normality": free}
        rows = {"homoskedasticity": self._homoskedasticity(), "normality": self._normality()}
        known = self.model.dispersion is not None and not (self.model.priors and self.model.priors.plug_in)
        if fixed := known or not family.without_formulas.aux_size:
            rows["dispersion"] = self._dispersion(rng)
        observed = self.evidence.fitted.observed
        whole = observed.censoring is None and not family.truncated
        if family.support in ("counts", "nonnegative") and whole and not family.fits_zeros:
            rows["zeros"] = self._zeros(self.evidence.zeros(rng, spread_is_fitted=not fixed))
        return rows

    def _homoskedasticity(self) -> Row:
        family = self.model.family
        if family.ordered:
            advice = "The latent spread changes with the predictors, so one slope may not suit every cutpoint. Compare "
            advice += "family='categorical'."
        else:
            remedy = "a log response, family='gamma', weights=" if family.quadratic else "another family, more terms"
            if own := next((own for own in family.without_formulas.parameters if own.takes_formula), None):
                more = "more terms in the formula" if own in family.modelled else "a formula"
                remedy = f"{more} for {own.name}, as in 'y ~ x; {own.name} ~ x', {remedy}"
            advice = f"The spread changes with the predictors in a way that the model does not allow. Try {remedy}"
            advice += (
                ". The robust standard errors allow for it, but predictive intervals do not."
                if self.estimate.covariance
                else ", or covariance='HC3' for the MLE."
            )
        return self._verdict("homoskedasticity", "Breusch-Pagan", self.evidence.breusch_pagan(), advice)

    def _normality(self) -> Row:
        family, errors = self.model.family, self.evidence.errors
        skew = ((errors - errors.mean()) ** 3).mean() / errors.std() ** 3
        shape = "are not normal" if abs(skew) < 0.5 else f"have a long {'upper' if skew > 0 else 'lower'} tail"
        remedy = "a transformed response or another family" if family.quadratic else "another family or link"
        if family.support == "real" and not family.without_formulas.heavy_tailed:
            remedy = f"family='student_t' for heavy tails, or {remedy}"
        advice = (
            f"The residuals {shape}, which harms predictive intervals more than coefficients. Look for outliers with "
            f"influence(), or try {remedy}."
        )
        return self._verdict("normality", "Shapiro-Wilk", self.evidence.shapiro_wilk(), advice)

    def _dispersion(self, rng: np.random.Generator) -> Row:
        outcome, family = self.evidence.dispersion(rng), self.model.family
        remedy = {
            "counts": "family='negative_binomial'",
            "positive": "family='gamma'",
            "binary": "family='beta_binomial', a group term with a level for each row",
        }.get(family.support, "a group term with a level for each row")
        remedy = "family='weibull'" if family.follow_up is not None and not family.discrete else remedy
        remedy = "leaving out dispersion=" if family.dispersed else remedy
        kind = "overdispersed" if outcome.statistic > 1 else "underdispersed"
        advice = f"The data are {kind}: their variance is {number(outcome.statistic, 3)} times the model's, so "
        advice += "intervals are too "
        advice += f"narrow. Try {remedy}, or" if outcome.statistic > 1 else "wide. Try"
        return self._verdict("dispersion", "Pearson chi2/df", outcome, f"{advice} covariance='HC3' for the MLE.")

    def _zeros(self, outcome: Outcome) -> Row:
        seen, expected = self.evidence.zero_counts
        family = self.model.family.without_formulas
        names = ["negative_binomial"] * (not family.aux_size and seen > expected)
        names += with_zeros(family, extra=seen > expected)
        remedies = [f"family='{name}'" for name in names] or ["more terms, or another family"]
        advice = f"There are {seen:,} zeros where the model expects {number(expected, 3)}. Try {' or '.join(remedies)}."
        return self._verdict("zeros", "seen/expected", outcome, advice)
