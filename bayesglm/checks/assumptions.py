"""The report on a model's assumptions: which checks suit it, and their verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real

import numpy as np
import pandas as pd

from bayesglm.checks.advice import Advice, Advisor
from bayesglm.checks.collinearity import MAX_COLUMNS, predictor_vif, shrunk_predictors
from bayesglm.checks.hazards import Drift, assumes_proportional_hazards, drift
from bayesglm.checks.prior_influence import shrinks
from bayesglm.checks.residuals import Fitted
from bayesglm.checks.statistics import Evidence, Outcome, standardised
from bayesglm.checks.suspects import Bend, Suspects
from bayesglm.design.design import Design
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family, Observations
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.page import Code, Displayed, Page
from bayesglm.results.result import Result
from bayesglm.results.smooths import smooth_table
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
    """What `check_assumptions` found. Printed, it gives a verdict on each check, and advice for those that fail.

    Examples
    --------
    >>> ols.check_assumptions().table.index[0]
    'linearity'
    """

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
    calls: dict[str, str] = field(default_factory=dict)
    """For each failed check that has a remedy, the amended call. It is also the last line of the advice."""

    @property
    def ok(self) -> bool:
        """Whether no check failed.

        Returns
        -------
        bool

        Examples
        --------
        >>> passed = ols.check_assumptions().ok
        """
        return bool(self.table["ok"].all())

    @property
    def failed(self) -> list[str]:
        """The checks that fail.

        Returns
        -------
        list of str

        Examples
        --------
        >>> line = bg.fit("t ~ x", bg.datasets.sine_wave(), method="mle")
        >>> "linearity" in line.check_assumptions().failed
        True
        """
        return list(self.table.index[~self.table["ok"].fillna(True)])

    def page(self) -> Page:
        table = self.table[self.table["test"] != NOT_ASSUMED]
        verdicts = ["" if pd.isna(ok) else "ok" if ok else "FAILS" for ok in table["ok"]]
        shown = table[["test", "statistic", "p_value", "size"]].assign(limit=[f"{LIMITS[k]:g}" for k in table.index])
        title = f"Assumptions in doubt: {', '.join(self.failed)}" if self.failed else "Assumptions: no check fails"
        advice = list[str]()
        for name, text in table["advice"][table["advice"] != ""].items():
            call = self.calls.get(str(name), "")
            advice += [f"{str(name).capitalize()}: {text.removesuffix(call).rstrip()}", *[Code(call)] * bool(call)]
        advice += ["One fault can fail several checks, so apply one remedy and check again."] * (len(self.calls) > 1)
        advice += ["In a call, data is your table, and fit and any priors are bayesglm's."] * bool(self.calls)
        rule = f"A check fails when p < {self.alpha:g} and the size of the violation passes its limit."
        facts = {"Formula": self.formula, "Residuals": self.residual_kind}
        return Page(title, facts, {"": shown.assign(verdict=verdicts)}, [*advice, *self.notes, rule])


def check_assumptions(
    model: Model, estimate: Estimate, design: Design, fitted: Fitted, alpha: float, rng: np.random.Generator
) -> Assumptions:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise BayesGLMError(f"alpha must lie between 0 and 1, such as 0.01, not {alpha!r}.")
    family, point = model.family, fitted.point
    result, shrunk = Result(model, estimate, design.tally, design), shrinks(model)
    spent = _spent(result)
    kind = "Pearson" if family.quadratic else "randomised quantile" if _has_jumps(model) else "quantile"
    if (estimate.method == "mcmc" and shrunk) or point.groups:
        # Shrinkage distorts the residuals at the mean. At one draw they are distributed as the errors are.
        draws = uncertain_parameters(model, estimate)
        fitted = replace(fitted, point=draws.take(rng.integers(len(draws), size=1)))
        kind, spent = f"{kind}, at one {'posterior ' * (estimate.method == 'mcmc')}draw", 0
    fitted, chosen, notes = _occurrences(family, fitted, rng)
    repeated = not isinstance(chosen, slice) and bool((np.diff(chosen) == 0).any())
    if model.schema.timeline:  # the rows come in order of time
        chosen = np.argsort(design.moments)[chosen]
    if fitted.rows.count < MIN_ROWS:
        raise BayesGLMError(f"Checking assumptions needs at least {MIN_ROWS} rows, not {fitted.rows.count}.")
    residuals = fitted.pearson() if family.quadratic else fitted.quantile(rng)
    if family.dispersed and np.abs(fitted.observed.y - fitted.mean).max() <= 1e-13 * np.abs(fitted.mean).max():
        raise BayesGLMError(f"The fit gives '{model.schema.response}' exactly, which leaves no residuals to check.")
    evidence = Evidence(fitted, residuals, spent, shrunk or bool(model.curves))
    vif = predictor_vif(design, point) if point.coef.shape[-1] <= min(MAX_COLUMNS, design.rows.count) else None
    judge = _Judge(model, Advisor(result, Suspects(result, evidence, chosen), alpha), alpha)
    rows = {
        "linearity": judge.linearity(),
        "independence": judge.independence(repeated),
        "multicollinearity": judge.multicollinearity(vif),
        **judge.distribution(rng),
    }
    if assumes_proportional_hazards(fitted):
        rows["proportional hazards"] = judge.proportional_hazards()
    calls = {name: row[-1].call.text for name, row in rows.items() if row[-1].call}
    cells = [(*row[:-1], "\n".join(filter(None, [row[-1].text, calls.get(name)]))) for name, row in rows.items()]
    table = pd.DataFrame(cells, list(rows), ["test", "statistic", "p_value", "size", "ok", "advice"])
    several = len(evidence.predictor) > 1
    predictor = fitted.mean[fitted.mean.sum(axis=1).argmax()] if several else evidence.predictor[0]
    panels = {"predictor": predictor, "residual": residuals / (residuals.std() if family.quadratic else 1)}
    if judge.curved:
        panels["curved"] = judge.curved[0].values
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
        judge.curved[0].factor.name if judge.curved else None,
        drifting.column if drifting else None,
        calls,
    )


def _spent(result: Result) -> float:
    """The degrees of freedom that fitting took. A smooth takes only its effective ones."""
    statistics, size = result.estimate.statistics, result.estimate.parameters.coef[0].size
    if result.model.curves:
        table = smooth_table(result)
        return size - float((table["max_edf"] - table["edf"]).sum())
    return size if statistics is None else statistics.nobs - statistics.residual_dof


def _has_jumps(model: Model) -> bool:
    return model.family.discrete or model.family.support == "nonnegative" or model.family.censored_rows > 0


def _occurrences(family: Family, fitted: Fitted, rng: np.random.Generator) -> tuple[Fitted, Array | slice, list[str]]:
    """Each row as often as it occurred; which rows those are; and a note if they had to be sampled."""
    repeats = fitted.family.repeats(fitted.observed)
    if repeats is None:
        return fitted, slice(None), []
    ends = np.cumsum(repeats)
    count = min(round(ends[-1]), max(MAX_OCCURRENCES, len(repeats)))
    chosen = np.searchsorted(ends, (np.arange(count) + rng.random()) * (ends[-1] / max(count, 1)))
    rows = subset(fitted.rows, chosen := np.minimum(chosen, len(ends) - 1))
    once = fitted.family.once(rows.encoded.observed)
    notes = [f"The tests use {count:,} of the {ends[-1]:,.0f} occurrences, evenly spread."] * (count < round(ends[-1]))
    return replace(fitted, family=family.for_rows(once), rows=with_observed(rows, once)), chosen, notes


type Row = tuple[str, float, float, float, bool | None, Advice]


def _is_sorted(observed: Observations) -> bool:
    """Whether the response has few values, each in one run. A rise through distinct values may be a trend in time."""
    y = observed.y.argmax(axis=0) if observed.y.ndim == 2 else observed.y
    runs = 1 + np.count_nonzero(np.diff(y))
    return bool(2 * runs <= len(y) and runs == len(np.unique(y)))


def _skipped(reason: str) -> Row:
    return NOT_TESTED, *Outcome(), None, Advice(reason)


@dataclass(frozen=True)
class _Judge:
    model: Model
    advisor: Advisor
    alpha: float

    @property
    def evidence(self) -> Evidence:
        return self.advisor.suspects.evidence

    def _verdict(self, name: str, test: str, outcome: Outcome, advise: Callable[[], Advice]) -> Row:
        if np.isnan(outcome).any():
            return _skipped("There are too few rows, or too many columns or classes, for this test.")
        if outcome.p_value >= self.alpha:
            return test, *outcome, True, Advice("")
        if outcome.size <= LIMITS[name]:
            return test, *outcome, True, Advice("The departure is detectable, but too small to matter.")
        return test, *outcome, False, advise()

    def linearity(self) -> Row:
        reset, advise = self.evidence.reset(), partial(self.advisor.linearity, self.curved)
        if not self.curved:
            return self._verdict("linearity", "RESET", reset, advise)
        return (
            "RESET",
            reset.statistic,
            reset.p_value,
            np.fmax(reset.size, self.curved[0].outcome.size),
            False,
            advise(),
        )

    @cached_property
    def curved(self) -> list[Bend]:
        """Those that fail, the greatest first. It is a second test, so it is held to half of alpha."""
        bends = sorted(self.advisor.suspects.bends, key=lambda bend: -bend.outcome.size)
        return [b for b in bends if b.outcome.p_value < self.alpha / 2 and b.outcome.size > LIMITS["linearity"]]

    def multicollinearity(self, vif: pd.Series | None) -> Row:
        if vif is None:
            return _skipped("There are too many columns for VIFs.")
        worst = float(vif.max()) if len(vif) else 1.0
        inflated = list(vif[vif > LIMITS["multicollinearity"]].sort_values(ascending=False).index)
        if not set(inflated) <= shrunk_predictors(self.model):
            return "largest VIF", worst, np.nan, worst, False, self.advisor.multicollinearity(inflated)
        shared = f"The data cannot tell the effects of {listing(inflated, 5)} apart, and the prior shares them out."
        return "largest VIF", worst, np.nan, worst, True, Advice(shared * bool(inflated))

    def independence(self, repeated: bool) -> Row:
        if repeated:
            return _skipped("Rows that stand for several observations have no order to test.")
        if _is_sorted(self.evidence.fitted.observed):
            return _skipped("The rows are sorted by their response, which hides any other order.")
        outcome = self.evidence.durbin_watson()
        return self._verdict("independence", "Durbin-Watson", outcome, partial(self.advisor.independence, outcome))

    @cached_property
    def drift(self) -> Drift | None:
        return drift(self.evidence.fitted)

    def proportional_hazards(self) -> Row:
        if self.drift is None:
            return _skipped("This test needs exact or right-censored times, a predictor, and several events a column.")
        advise = partial(self.advisor.proportional_hazards, self.drift.column)
        return self._verdict("proportional hazards", "Grambsch-Therneau", self.drift.outcome, advise)

    def distribution(self, rng: np.random.Generator) -> dict[str, Row]:
        family, trials = self.model.family, self.evidence.fitted.observed.trials
        has_scale = family.ordered and len(family.levels) > 2
        if family.levels and not has_scale and (trials is None or trials.max() == 1):
            free: Row = (
                NOT_ASSUMED,
                *Outcome(),
                True,
                Advice("The chances of the classes leave nothing else to assume."),
            )
            return {"homoskedasticity": free, "normality": free}
        advisor, evidence = self.advisor, self.evidence
        columns = (
            np.vstack([standardised(evidence.predictor), *advisor.suspects.columns.values()])
            if self.model.schema.layout.curves
            else None
        )
        rows = {
            "homoskedasticity": self._verdict(
                "homoskedasticity", "Breusch-Pagan", evidence.breusch_pagan(columns), advisor.homoskedasticity
            ),
            "normality": self._verdict("normality", "Shapiro-Wilk", evidence.shapiro_wilk(), advisor.normality),
        }
        known = self.model.dispersion is not None and not (self.model.priors and self.model.priors.plug_in)
        if fixed := known or not family.without_formulas.aux_size:
            outcome = evidence.dispersion(rng)
            rows["dispersion"] = self._verdict(
                "dispersion", "Pearson chi2/df", outcome, partial(advisor.dispersion, outcome)
            )
        observed = self.evidence.fitted.observed
        whole = observed.censoring is None and not family.truncated
        if family.support in ("counts", "nonnegative") and whole and not family.fits_zeros:
            outcome = evidence.zeros(rng, spread_is_fitted=not fixed)
            rows["zeros"] = self._verdict("zeros", "seen/expected", outcome, advisor.zeros)
        return rows
