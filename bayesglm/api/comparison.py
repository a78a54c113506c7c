"""`compare`: fits side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.api.fitted import Fit
from bayesglm.checks import ranking
from bayesglm.errors import BayesGLMError, listing, warn
from bayesglm.results.page import Displayed, Page, number
from bayesglm.runtime import numerical_work

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FITS_WITH_INTERVALS = 4


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """Fits side by side, as `compare` returns them. It prints, and displays in a notebook.

    Examples
    --------
    >>> bg.compare({"MLE": ols, "posterior": sales}).table["method"].tolist()
    ['mle', 'mcmc']
    """

    table: pd.DataFrame
    """A row for each fit: its method, its non-zero slopes, their shrinkage, its scores, and its AIC or LOO."""
    coef: pd.DataFrame
    """A row for each coefficient and a column for each fit, as in `lower`, `upper` and `shrinkage`."""
    lower: pd.DataFrame
    """The lower ends of the coefficients' intervals."""
    upper: pd.DataFrame
    """Their upper ends."""
    shrinkage: pd.DataFrame
    """1 − coefficient / its MLE, for the fits that have an MLE of the same model beside them."""
    loo: pd.DataFrame
    """The MCMC fits, best first."""
    evidence: pd.DataFrame
    """With `evidence=True`: each fit's Bayes factor against the best, and its probability at equal prior odds."""
    prob: float
    """The intervals' probability."""
    _slopes: list[str]
    _facts: dict[str, str]
    _notes: list[str]
    _cautions: list[str]

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """The slopes, or the coefficients named, with their intervals; and the differences in LOO.

        Parameters
        ----------
        names
            The coefficients to draw; by default, up to 25 slopes.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = bg.compare({"MLE": ols, "posterior": sales}, scores=False).plot()
        """
        from bayesglm.plots.comparison import plot_comparison

        return plot_comparison(self.coef, self.lower, self.upper, self.loo, self.prob, self._slopes, names)

    def page(self) -> Page:
        def cell(value: float, lower: float, upper: float) -> str:
            if np.isnan(lower):
                return number(value, 3)
            # Enough digits to tell the ends apart.
            digits = int(np.clip(np.log10(max(abs(value) / (upper - lower or np.inf), 1)) + 3, 3, 10))
            return f"{number(value, digits)} [{number(lower, digits)}, {number(upper, digits)}]"

        heading, coefficients = "Coefficients", self.coef
        if self.coef.shape[1] <= MAX_FITS_WITH_INTERVALS:
            heading += f", with {100 * self.prob:g}% intervals"
            cells = np.vectorize(cell, otypes=[object])(self.coef, self.lower, self.upper)
            coefficients = pd.DataFrame(cells, self.coef.index, self.coef.columns)
        tables = {"": self.table.drop(columns=[*self.loo, *self.evidence]), heading: coefficients}
        tables |= {"Leave-one-out cross-validation (a higher elpd is better)": self.loo} if len(self.loo) else {}
        if len(self.evidence):
            tables["Evidence (Bayes factors against the best; probabilities at equal prior odds)"] = self.evidence
        return Page(f"Comparison of {len(self.table)} fits", self._facts, tables, self._notes, self._cautions)


def compare(
    fits: Mapping[Any, Fit] | Sequence[Fit],
    new: Any = None,
    *,
    prob: float = 0.95,
    scores: bool = True,
    loo: bool = True,
    evidence: bool = False,
    weights: Any = None,
    frequency: Any = None,
) -> Comparison:
    """Set fits side by side: their coefficients, and how well they predict.

    Parameters
    ----------
    fits
        A dict from names to fits, or a list of fits.
    new
        Rows to score the fits on, with their responses. Left out, they are scored on their training rows.
    prob
        Of the coefficients' intervals.
    scores, loo
        `scores=False` compares coefficients alone, which suits any fits. `loo=False` skips only the cross-validation.
    evidence
        Whether to add Bayes factors. Every fit must then be a posterior, under proper priors, of the same rows.
    weights, frequency
        Of the rows of `new`.

    Returns
    -------
    Comparison
        It prints, plots, and holds its tables as DataFrames.

    Examples
    --------
    >>> comparison = bg.compare({"both": sales, "TV only": bg.fit("Sales ~ TV", ads, seed=1)})
    >>> list(comparison.loo.index)
    ['both', 'TV only']
    """
    named = _named(fits)
    if (new is None or not scores) and (weights is not None or frequency is not None):
        raise BayesGLMError("weights and frequency are those of the rows in new=, and need them to be scored.")
    if new is not None and not scores:
        raise BayesGLMError("new= has no effect with scores=False. Leave out one of them.")
    summaries = {name: fit.summary(prob).iloc[: len(fit.coef)].set_axis(fit.coef.index) for name, fit in named.items()}
    coef = pd.concat({name: fit.coef for name, fit in named.items()}, axis=1, sort=False)
    lower, upper = (pd.DataFrame({k: v[end] for k, v in summaries.items()}, coef.index) for end in ("lower", "upper"))
    slopes = {name: fit._model.reported_slopes for name, fit in named.items()}
    table = pd.DataFrame(
        {
            "method": [fit.method for fit in named.values()],
            "slopes": [len(names) for names in slopes.values()],
            "nonzero": [np.count_nonzero(coef.loc[names, name]) for name, names in slopes.items()],
        },
        list(named),
    )
    shrinkage, overall = _shrinkage(named, slopes)
    notes = ["shrinkage is the share of the MLE's slopes that a fit gives up, each measured in its standard errors."]
    table, notes = (table.assign(shrinkage=overall), notes) if len(overall) else (table, [])
    facts, left_out, cautions = _formulas(named), pd.DataFrame(), list[str]()
    if scores:
        records = {name: fit._result for name, fit in named.items()}
        with numerical_work():
            table = table.join(_scores(records, new, weights, frequency, facts, notes))
            if _likelihoods_compare(records, notes):
                aic = ranking.aics(records)
                table = table.assign(aic=aic) if len(aic) > 1 else table
                if loo and (sampled := {name: fit for name, fit in records.items() if fit.method == "mcmc"}):
                    left_out, cautions = ranking.loo_table(sampled)
                    if len(left_out) and ranking.from_the_past_alone(sampled):
                        notes.append("In LOO, each row of a series is predicted from its past alone.")
    factors = pd.DataFrame()
    if evidence:
        records = {name: fit._result for name, fit in named.items()}
        if reason := _why_incomparable(records):
            raise BayesGLMError(f"There are no Bayes factors: {reason}")
        with numerical_work():
            factors, doubts = ranking.evidence_table(records)
        cautions += doubts
    for caution in cautions:
        warn(caution)
    cautions += [f"In '{name}': {text}" for name, fit in named.items() for text in fit._estimate.cautions]
    every_slope = list(dict.fromkeys(name for names in slopes.values() for name in names))
    shrinkage = shrinkage.reindex(coef.index)
    return Comparison(
        table.join(left_out).join(factors),
        coef,
        lower,
        upper,
        shrinkage,
        left_out,
        factors,
        prob,
        every_slope,
        facts,
        notes,
        cautions,
    )


def _named(fits: Any) -> dict[str, Fit]:
    if not isinstance(fits, Mapping | list | tuple) or not fits:
        raise BayesGLMError(
            "compare takes a dict or a list of fits, such as compare({'small': first, 'large': second})."
        )
    given = list(fits.values() if isinstance(fits, Mapping) else fits)
    for fit in (fit for fit in given if not isinstance(fit, Fit)):
        raise BayesGLMError(f"compare takes what fit() returns, not a {type(fit).__name__}.")
    if not isinstance(fits, Mapping):
        options = [fit.method for fit in given], [fit.formula for fit in given], [fit.family.name for fit in given]
        numbered = [f"fit {place + 1}" for place in range(len(given))]
        distinct = (names for names in options if len(set(names)) == len(given) and max(map(len, names)) <= 30)
        return dict(zip(next(distinct, numbered), given, strict=True))
    if len(named := {str(name): fit for name, fit in fits.items()}) < len(given):
        raise BayesGLMError(f"The fits' names must differ as text: {listing(fits)}.")
    return named


def _formulas(fits: dict[str, Fit]) -> dict[str, str]:
    facts = {}
    for label, values in {
        "Formula": [fit.formula if len(fit.formula) < 200 else f"{fit.formula[:200]} …" for fit in fits.values()],
        "Family": [f"{fit.family.name}, {fit.family.link.name} link" for fit in fits.values()],
    }.items():
        pairs = zip(fits, values, strict=True)
        each = (value if name in (value, value.partition(",")[0]) else f"{name}: {value}" for name, value in pairs)
        facts[label] = values[0] if len(set(values)) == 1 else "\n".join(each)
    return facts


def _shrinkage(fits: dict[str, Fit], slopes: dict[str, list[str]]) -> tuple[pd.DataFrame, pd.Series]:
    """Of each coefficient, and of all of a fit's slopes together."""

    def model(fit: Fit) -> tuple[Any, ...]:
        return fit._model.schema.response, fit.family, frozenset(fit.coef.index)

    mles = {model(fit): fit for fit in reversed(fits.values()) if fit.method == "mle"}
    each, overall = {}, {}
    for name, fit in fits.items():
        if fit.method != "mle" and slopes[name] and (mle := mles.get(model(fit))):
            each[name] = 1 - fit.coef / mle.coef
            own, full = (np.linalg.norm((one.coef / mle.se)[slopes[name]]) for one in (fit, mle))
            overall[name] = 1 - own / full
    return pd.DataFrame(each), pd.Series(overall, dtype=float)


def _scores(
    fits: ranking.Fits, new: Any, weights: Any, frequency: Any, facts: dict[str, str], notes: list[str]
) -> pd.DataFrame:
    rows = ranking.training_rows(fits) if new is None else ranking.common_rows(fits, new, weights, frequency)
    if absent := [name for name in fits if name not in rows]:
        raise BayesGLMError(
            f"The training rows of {listing(absent)} were not saved, or are in a Dask frame. "
            "Pass rows to score the fits on as new=, or scores=False to compare the coefficients alone."
        )
    ranking.require_comparable(fits, rows)
    count = next(iter(rows.values())).count
    facts["Scores"] = f"on the {count:,} training rows" if new is None else f"on {count:,} new rows"
    notes += ["Training scores favour the most flexible fit. Pass new= for held-out rows."] * (new is None)
    table = ranking.score_table(fits, rows)
    if new is not None and "log_loss" not in table and ranking.same_measure(fits):
        table["log_loss"] = [ranking.log_loss(fit, rows[name]) for name, fit in fits.items()]
    return table


def _why_incomparable(fits: ranking.Fits) -> str | None:
    if pooled := [name for name, fit in fits.items() if fit.estimate.pooling]:
        return f"the rows of {listing(pooled)} are partly imputed."
    rows = ranking.training_rows(fits)
    reason = ranking.difference(fits, rows) if len(rows) == len(fits) else "not every fit holds its training rows."
    if not reason and not ranking.same_measure(fits):
        reason = "the families' likelihoods are in different units, as probabilities and densities are."
    return reason


def _likelihoods_compare(fits: ranking.Fits, notes: list[str]) -> bool:
    reason = _why_incomparable(fits)
    notes += [f"There is no LOO or AIC: {reason}"] * bool(reason)
    return not reason
