"""`Fit`: every public name of a fitted model, with its documentation. The work is done by functions of a `Result`.

Plots, storage and PyMC are imported where they are called, so that a script that fits and prints never loads them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesglm.api.updating import updated
from bayesglm.checks import reports
from bayesglm.checks.assumptions import Assumptions
from bayesglm.checks.diagnosis import Diagnosis
from bayesglm.checks.loo import BUDGET
from bayesglm.design.design import Design
from bayesglm.design.learning import Tally
from bayesglm.design.schema import KeptGroups
from bayesglm.errors import warn
from bayesglm.families import Family
from bayesglm.inference.conflict import conflict_warnings
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.problem import Problem
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results import estimates, prediction, questions
from bayesglm.results.anova import anova
from bayesglm.results.hypotheses import Rope, hypothesis
from bayesglm.results.levels import level_effects
from bayesglm.results.outcomes import Outcome
from bayesglm.results.page import Displayed, Page
from bayesglm.results.predictive import Predictive
from bayesglm.results.result import Result
from bayesglm.results.smooths import smooth_table
from bayesglm.results.survival import Survival, survival
from bayesglm.results.targets import By, Scope
from bayesglm.runtime import Progress, numerical_work
from bayesglm.storage.atomic import PathLike

if TYPE_CHECKING:
    import pymc
    import xarray
    from arviz_stats.utils import ELPDData
    from matplotlib.figure import Figure

type Names = str | Sequence[str] | None
type Labels = Mapping[Any, str] | None


def _drawn(labels: Labels, plot: Callable[..., "Figure"], *arguments: Any, **options: Any) -> "Figure":
    from bayesglm.plots.decoration import renaming

    with Progress("Drawing"), renaming(labels):
        return plot(*arguments, **options)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Displayed):
    """A fitted model, as `fit`, `run` and `load` return it. No call changes it.

    It prints, displays in a notebook, and pickles. Wherever a method takes `new`, that is a table of rows in any form
    that `fit` takes, and the training rows if it is left out. `prob` is the probability of an equal-tailed interval.
    A plot's `labels` is a dict from the names of columns, levels and parameters to the text to show for them.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", bg.datasets.advertising())
    >>> table = fit.summary()
    >>> intervals = fit.predictive({"TV": [100], "Radio": [20]}).interval()
    """

    _model: Model
    _estimate: Estimate
    _tally: Tally
    _design: Design | None

    @cached_property
    def _result(self) -> Result:
        return Result(self._model, self._estimate, self._tally, self._design)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("idata", "pymc_model")}

    # What was fitted

    @property
    def formula(self) -> str:
        """As it was given."""
        return self._model.schema.formula.text

    @property
    def family(self) -> Family:
        """The response's distribution, with its link."""
        return self._model.family

    @property
    def method(self) -> str:
        """The `method` that `fit` was given."""
        return "reml" if self._estimate.restricted else self._estimate.method

    @property
    def algorithm(self) -> str:
        """The sampler or optimiser that ran."""
        return self._estimate.algorithm

    @property
    def history(self) -> pd.Series:
        """The loss after each pass over the rows, for optimizer="gradient" or "sgd"."""
        return estimates.history(self._result)

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """For ArviZ and PyMC, under the names of `pymc_model`'s variables. A point estimate is its only draw."""
        with Progress("Gathering the draws"):
            from bayesglm.results.tree import data_tree

            return data_tree(self._model, self._estimate, self._design)

    @cached_property
    def pymc_model(self) -> "pymc.Model":
        """The model whose posterior this is. For the MLE, its priors are flat."""
        with Progress("Building the model"):
            from bayesglm.model.pymc_model import build_pymc_model

            return build_pymc_model(self._model, self._result.training("The PyMC model"))

    # Estimates

    @property
    def params(self) -> pd.Series:
        """The coefficients and every other scalar parameter: estimates, or posterior means."""
        return estimates.params(self._result)

    @property
    def coef(self) -> pd.Series:
        """The estimates, or the posterior means."""
        return estimates.coef(self._result)

    @property
    def se(self) -> pd.Series:
        """The standard errors, or the posterior standard deviations."""
        return estimates.se(self._result)

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance: the one behind `se`, robust if that is, or the posterior's."""
        return estimates.cov(self._result)

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each (chain, draw), and a column for each of `params`."""
        return estimates.draws(self._result)

    @property
    def nobs(self) -> int:
        """The rows used, counted by their frequency."""
        return round(self._result.statistics.nobs)

    @property
    def deviance(self) -> float:
        """At the estimate, or at the posterior mean."""
        return self._result.statistics.deviance

    @property
    def loglik(self) -> float:
        """As R's `logLik` gives it."""
        return self._result.statistics.loglik

    @property
    def dispersion(self) -> float:
        """φ: Pearson's estimate for the MLE, and otherwise its posterior mean or mode, or the value it was held at."""
        return estimates.dispersion(self._result)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._result.statistics.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self._result.statistics.bic

    def summary(self, prob: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """The estimates, with their intervals. `exp=True` gives odds or rate ratios.

        Returns
        -------
        DataFrame
            A row for each of `params`. A posterior has `mean`, `sd`, `median`, `lower`, `upper` and its convergence
            checks. A point estimate has `estimate`, `se`, `lower` and `upper`, and an MLE its tests.
        """
        return estimates.summary(self._result, prob, exp)

    def group_effects(self, group: str | None = None, prob: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """How far each level's coefficients lie from the population's, for every grouping factor or for one.

        `exp=True` gives each level's odds or rate ratio against the median group.

        Returns
        -------
        DataFrame
            Indexed by (group, effect, level), or by (effect, level) for one group.
        """
        with Progress("Summarising"):
            return level_effects(self._model, self._estimate, group, prob, exp)

    def smooths(self) -> pd.DataFrame:
        """For each smooth and monotone effect, its effective degrees of freedom and the most that it could have."""
        with numerical_work():
            return smooth_table(self._result)

    def page(self) -> Page:
        """What the fit prints and displays."""
        return reports.page(self._result)

    def update(self, more: Any, *, weights: Any = None, frequency: Any = None, seed: Any = None) -> "Fit":
        """The fit to its own rows and `more`, by the same method, under the priors and transforms that it has.

        Parameters
        ----------
        more
            A table, which may bring new levels of a grouping factor.
        weights, frequency
            Of its rows, unless it has the columns that this fit took them from.

        Returns
        -------
        Fit
            A new one. Its posterior is this one's, updated by the new rows' likelihood.
        """
        with numerical_work("Fitting"):
            problem, estimate = updated(self._result, more, weights, frequency, seed)
        return announced(problem, estimate)

    # Predictions

    def predict(self, new: Any = None, *, groups: KeptGroups = True, outcome: str = "response") -> Any:
        """E[t|x] for each row.

        Parameters
        ----------
        groups
            The grouping factors whose effects are kept. False sets them all to zero.
        outcome
            "original" gives the mean of y where the response is log(y).

        Returns
        -------
        Series or DataFrame
            The means, or each class's probability. An incomplete row gets NaN, and a Dask frame a lazy result.
        """
        return prediction.predict(self._result, new, groups, outcome)

    def classify(self, new: Any = None, threshold: float | None = None, *, groups: KeptGroups = True) -> Any:
        """The most probable class; of two, the success where its probability exceeds `threshold`.

        Returns
        -------
        Series
            In the response's own labels.
        """
        return prediction.classify(self._result, new, threshold, groups)

    def predictive(
        self,
        new: Any = None,
        *,
        trials: Any = None,
        weights: Any = None,
        groups: KeptGroups = True,
        outcome: str = "response",
    ) -> Predictive:
        """P(t|x) for each row.

        It averages over the posterior draws. For a Gaussian MLE it is Student's t, as in R, and for other point
        estimates it averages over the approximation that gives their standard errors.

        Parameters
        ----------
        trials, weights
            A number, a column's name or a value for each row.
        groups, outcome
            As in `predict`.

        Returns
        -------
        Predictive
            With intervals, quantiles, densities and samples.
        """
        return prediction.predictive(self._result, new, trials, weights, groups, outcome)

    def prior_predictive(
        self,
        new: Any = None,
        *,
        draws: int = 1000,
        seed: Any = None,
        trials: Any = None,
        weights: Any = None,
        groups: KeptGroups = True,
    ) -> Predictive:
        """What the priors alone say of the response. A flat prior is refused.

        Returns
        -------
        Predictive
            As `predictive` gives, over so many `draws` from the prior.
        """
        return prediction.prior_predictive(self._result, new, draws, seed, trials, weights, groups)

    def score(
        self, new: Any = None, *, weights: Any = None, frequency: Any = None, groups: KeptGroups = True
    ) -> pd.Series:
        """How well `predict` matches the rows' responses. Incomplete rows are left out.

        Returns
        -------
        Series
            Numbers get `mse`, `rmse`, `mae` and `deviance`, and censored ones `log_loss`, `concordance` and `deviance`.
            Classes get `log_loss`, `accuracy`, `brier`, `deviance` and
            `auc`.
        """
        return prediction.score(self._result, new, weights, frequency, groups)

    def latent(self, new: Any = None, n: int = 1000, *, seed: Any = None, groups: KeptGroups = True) -> Array:
        """Draws of a binary fit's latent score, η + noise, which is above zero for a success.

        The noise is logistic under the logit, normal under the probit, and Gumbel under the cloglog.

        Returns
        -------
        ndarray
            n × rows.
        """
        return prediction.latent(self._result, new, n, seed, groups)

    # Questions

    def means(
        self,
        new: Any = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        *,
        frequency: Any = None,
        groups: KeptGroups | None = None,
        balanced: bool = False,
        outcome: Outcome = "response",
        prob: float = 0.95,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The average prediction over some rows: standardised risks, marginal means or post-stratification.

        Parameters
        ----------
        by
            Columns, by name or as Series. Each combination of their values is a subgroup with its own average.
        at
            From predictors to a value or a list of them. Every row is set to each combination in turn.
        weights, frequency
            How much each row counts. Left out, it counts by its trials, its frequency and any weight that repeats it.
        groups
            By default the training rows stand for the population of groups, unless `by` or `at` names a grouping
            factor, and the rows of `new` for the groups that they name. True keeps to the rows' own groups, and other
            values are as in `predict`.
        balanced
            Whether to average over every combination of the factors' levels equally, with numbers at their means, as
            R's emmeans does.
        outcome
            "response", "linear_predictor", an ordinal's mean "rating", the "original" y of a log(y) model, or a dict
            from classes to scores.
        draws
            Whether to return a posterior's draws instead of their summary.

        Returns
        -------
        DataFrame
            A row for each subgroup, value in `at` and class: `mean`, `sd`, `lower` and `upper`, or a point estimate's
            `estimate`, `se`, `lower` and `upper`. With `draws=True`, draws × those rows. It prints with
            `attrs["note"]`, which says what was averaged over.

        Examples
        --------
        >>> risks = fit.means(at={"smoke": [0, 1]})
        >>> support = fit.means(census, by="region", weights="people")
        """
        questions.require_output(self._result, prob, draws)
        answer = questions.means(self._result, Scope(new, by, weights, frequency, groups, balanced), at, outcome)
        return questions.output(answer, prob, draws)

    def effects(
        self,
        name: str | None = None,
        new: Any = None,
        *,
        values: Sequence[Any] | None = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "difference",
        pairwise: bool = False,
        between: bool = False,
        weights: Any = None,
        frequency: Any = None,
        groups: KeptGroups | None = None,
        balanced: bool = False,
        outcome: Outcome = "response",
        prob: float = 0.95,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The average marginal effect of a column, or of each, through every term that uses it.

        A number gets the average slope, and a factor or two-valued column each level against the first. The arguments
        that are not listed here are those of `means`.

        Parameters
        ----------
        values
            Any values of the column, to set against the first of them.
        scale
            How two averages are compared: "difference", "ratio", "odds_ratio", or "link" for the difference of their
            links. A number's ratio is for each unit of it.
        pairwise
            Whether to compare every pair: b − a, c − a, c − b.
        between
            Whether to give the differences, or ratios, between the effects in the subgroups of `by` and `at`.

        Returns
        -------
        DataFrame
            As `means` gives, with a row for each slope or contrast in each subgroup.

        Examples
        --------
        >>> risk_ratios = fit.effects("smoke", by="sex", scale="ratio")
        >>> interaction = fit.effects("smoke", by="sex", between=True)
        """
        questions.require_output(self._result, prob, draws)
        scope = Scope(new, by, weights, frequency, groups, balanced)
        answer = questions.effects(self._result, scope, name, values, at, outcome, scale, pairwise, between)
        return questions.output(answer, prob, draws)

    def survival(
        self,
        new: Any = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        *,
        times: Any = None,
        horizon: float | None = None,
        weights: Any = None,
        groups: KeptGroups = True,
        prob: float = 0.95,
    ) -> Survival:
        """The share that survives past each time, the median time and the restricted mean, averaged over some rows.

        Parameters
        ----------
        by, at, weights
            As in `means`. For a curve for each row of `new`, name a column that tells them apart as `by`.
        times
            At which to give the curves; by default, a few round ones.
        horizon
            The time up to which the restricted mean counts; by default, the end of the follow-up.
        groups
            As in `predict`.

        Returns
        -------
        Survival
            It prints, and has the tables `curves`, `median` and `restricted_mean`.

        Examples
        --------
        >>> fit.survival(at={"treated": [0, 1]}, times=[180, 365], horizon=730).restricted_mean
        """
        return survival(self._result, Scope(new, by, weights, None, groups, False), at, times, horizon, prob)

    def hypothesis(self, *expressions: str, rope: Rope = None, prob: float = 0.95, draws: bool = False) -> pd.DataFrame:
        """Weigh claims about `params`, such as "a > 2 * b" or "a + `a:b` = 0".

        Parameters
        ----------
        expressions
            In the arithmetic of a formula, with back-ticks around odd names. One with no comparison is set against 0.
            For a posterior, inequalities may be joined by & and |.
        rope
            A region of practical equivalence for left − right: (low, high), or a half-width.
        draws
            Whether to return a posterior's draws of left − right.

        Returns
        -------
        DataFrame
            A row for each expression, which summarises left − right. It adds the claim's `probability`, or an MLE's
            `p_value`; and with `rope`, `in_rope` or an MLE's `p_equivalence`.
        """
        questions.require_output(self._result, prob, draws)
        return hypothesis(self._result, expressions, rope, prob, draws)

    def anova(self) -> pd.DataFrame:
        """For an MLE, the likelihood-ratio test of each term after all the others but those that contain it (type II).

        A fit with a robust covariance gets Wald tests that use it.

        Returns
        -------
        DataFrame
            `df`, `statistic` and `p_value` for each term. Where the dispersion was estimated, the p-value is that of
            the column `F`.
        """
        return anova(self._result)

    # Checks

    def diagnose(self) -> Diagnosis:
        """Whether the sampler or optimiser converged, and which coefficients the prior dominates or contradicts.

        Returns
        -------
        Diagnosis
            A report that prints, whose `ok` is the verdict.
        """
        return reports.diagnosis(self._result)

    def check_assumptions(self, *, alpha: float = 0.01, seed: Any = 0) -> Assumptions:
        """Test each assumption of the model.

        Parameters
        ----------
        alpha
            A check fails when its p-value is below this and the violation is large enough to matter.
        seed
            For the randomisation of the residuals of counts and classes.

        Returns
        -------
        Assumptions
            A report that prints, with a test, a verdict and advice for each.
        """
        return reports.assumptions(self._result, alpha, seed)

    def vif(self, *, by_predictor: bool = False) -> pd.Series:
        """How many times each slope's variance is inflated by its correlation with the other columns.

        Returns
        -------
        Series
            By column. `by_predictor=True` takes a factor's dummies, or x with its powers, as one, and leaves out
            interactions.
        """
        return reports.vif(self._result, by_predictor)

    def influence(self) -> pd.DataFrame:
        """How much each training row moves the fit.

        Returns
        -------
        DataFrame
            `leverage`, `cooks_distance` and the `studentized` residual.
        """
        return reports.influence(self._result)

    def residuals(self, kind: str = "deviance", *, seed: Any = 0) -> Any:
        """For the rows used: "deviance", "response", "pearson", "working", "standardized", "studentized" or "quantile".

        Returns
        -------
        Series or DataFrame
            Several classes have a column each of "response" and "pearson" residuals.
        """
        return reports.residuals(self._result, kind, seed)

    def loo(self, budget: float = BUDGET, *, seed: Any = 0) -> "ELPDData":
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, and by refitting where that fails.

        Parameters
        ----------
        budget
            Seconds for refitting the rows whose Pareto k is too high, the worst first. They are estimated from the
            size of the problem, not read from a clock, so one seed gives one result. 0 refits nothing.

        Returns
        -------
        ELPDData
            As `arviz.loo` returns it. A refitted row's Pareto k is 0.
        """
        return reports.loo(self._result, budget, seed)

    def kfold(self, folds: Any = 10, *, seed: Any = 0) -> "ELPDData":
        """Cross-validation by refitting without each fold, under this fit's own priors and transforms.

        Parameters
        ----------
        folds
            A number of random folds; or a column of the model, or a value for each row, whose levels are each held
            out whole. A held-out group is predicted as a new one.

        Returns
        -------
        ELPDData
            As `loo` gives, without Pareto k.

        Examples
        --------
        >>> for_new_subjects = fit.kfold("Subject")
        """
        return reports.kfold(self._result, folds, seed)

    def log_evidence(self, *, seed: Any = 0) -> pd.Series:
        """The log marginal likelihood, by bridge sampling. It depends on the priors' widths, and refuses a flat one.

        Returns
        -------
        Series
            The `estimate`, and its Monte Carlo error `se`.
        """
        return reports.log_evidence(self._result, seed)

    def r2(self, prob: float = 0.95) -> pd.Series:
        """The share of the response's variance that the fit explains.

        Returns
        -------
        Series
            The Bayesian R² (`mean`, `sd`, `lower`, `upper`), or for a point estimate the ordinary one (`estimate`).
        """
        return reports.r2(self._result, prob)

    # Figures

    def plot_posterior(self, names: Names = None, *, prob: float = 0.95, labels: Labels = None) -> "Figure":
        """Each parameter's posterior density, mean and interval. `names` chooses parameters or whole terms.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.parameters import plot_posterior

        return _drawn(labels, plot_posterior, self._result, names, prob)

    def plot_forest(
        self, names: Names = None, *, prob: float = 0.95, exp: bool = False, labels: Labels = None
    ) -> "Figure":
        """The slopes and their intervals on one axis, for any method. `exp=True` gives odds or rate ratios.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.parameters import plot_forest

        return _drawn(labels, plot_forest, self._result, names, prob, exp)

    def plot_trace(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """Each chain's density and path.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.parameters import plot_trace

        return _drawn(labels, plot_trace, self._result, names)

    def plot_pair(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """The joint posterior, two parameters at a time.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.parameters import plot_pair

        return _drawn(labels, plot_pair, self._result, names)

    def plot_prior_posterior(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """Each parameter's prior beside its posterior.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.parameters import plot_prior_posterior

        return _drawn(labels, plot_prior_posterior, self._result, names)

    def plot_groups(
        self,
        group: str | None = None,
        *,
        prob: float = 0.95,
        exp: bool = False,
        levels: int | Sequence[Any] | None = None,
        labels: Labels = None,
    ) -> "Figure":
        """`group_effects` in order of size, with a panel for each effect.

        Parameters
        ----------
        exp
            Whether to draw odds or rate ratios.
        levels
            The levels to draw, or how many of the lowest and of the highest. Up to 100 are named.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.groups import plot_groups

        return _drawn(labels, plot_groups, self._result, group, prob, exp, levels)

    def plot_ppc(
        self, data: Any = None, *, kind: str | None = None, prob: float = 0.95, seed: Any = 0, labels: Labels = None
    ) -> "Figure":
        """The responses of the training rows, or of `data`, beside data sets simulated from the fit.

        Parameters
        ----------
        kind
            "density", "ecdf", "rootogram" or "calibration"; by default, the one that suits the response.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.replication import plot_ppc

        return _drawn(labels, plot_ppc, self._result, data, kind, prob, seed)

    def plot_survival(
        self,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        *,
        data: Any = None,
        groups: KeptGroups = True,
        prob: float = 0.95,
        labels: Labels = None,
    ) -> "Figure":
        """The curves of `survival` with their bands, beside the Kaplan-Meier estimate from the same rows.

        With `at`, or with `data` that has no times, there are no such rows, and the curves stand alone.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.survival import plot_survival

        return _drawn(labels, plot_survival, self._result, Scope(data, by, None, None, groups, False), at, prob)

    def plot_fit(
        self,
        predictor: str | None = None,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: bool = False,
        span: tuple[Any, Any] | None = None,
        curves: int | None = None,
        prob: float = 0.95,
        data: Any = None,
        labels: Labels = None,
    ) -> "Figure":
        """The data against a column, with the fitted mean, its band, and the band for a new response.

        Parameters
        ----------
        by
            A second column, each of whose levels or quartiles gets a curve or panel.
        at
            Values at which to hold the other columns, in place of their median or commonest level.
        adjust
            Whether to move the points to those values too.
        span
            The (low, high) over which to draw, which may reach beyond the data.
        curves
            How many posterior draws of the mean to draw, in place of its band.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.curves import plot_fit
        from bayesglm.plots.observed import Scene

        return _drawn(labels, plot_fit, Scene.of(self._result, data, at), predictor, by, prob, adjust, span, curves)

    def plot_means(
        self,
        new: Any = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        *,
        frequency: Any = None,
        groups: KeptGroups | None = None,
        balanced: bool = False,
        outcome: Outcome = "response",
        prob: float = 0.95,
        labels: Labels = None,
    ) -> "Figure":
        """What `means` gives for the same arguments: intervals, or curves over 8 or more values of a number.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.answers import plot_answer

        answer = questions.means(self._result, Scope(new, by, weights, frequency, groups, balanced), at, outcome)
        return _drawn(labels, plot_answer, answer, prob, of_effects=False)

    def plot_effects(
        self,
        name: str | None = None,
        new: Any = None,
        *,
        values: Sequence[Any] | None = None,
        by: By = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "difference",
        pairwise: bool = False,
        between: bool = False,
        weights: Any = None,
        frequency: Any = None,
        groups: KeptGroups | None = None,
        balanced: bool = False,
        outcome: Outcome = "response",
        prob: float = 0.95,
        labels: Labels = None,
    ) -> "Figure":
        """What `effects` gives for the same arguments, drawn as in `plot_means`. Ratios are on a logarithmic axis.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.answers import plot_answer

        scope = Scope(new, by, weights, frequency, groups, balanced)
        answer = questions.effects(self._result, scope, name, values, at, outcome, scale, pairwise, between)
        return _drawn(labels, plot_answer, answer, prob, of_effects=True)

    def plot_calibration(
        self, data: Any = None, *, bins: int = 10, prob: float = 0.95, weights: Any = None, labels: Labels = None
    ) -> "Figure":
        """The observed mean against the predicted, in bins of the training rows or of `data`. Exposures give rates.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.calibration import plot_calibration

        return _drawn(labels, plot_calibration, self._result, data, bins, prob, weights)

    def plot_lift(self, data: Any = None, *, bins: int = 10, weights: Any = None, labels: Labels = None) -> "Figure":
        """How well the predictions sort the rows: each bin's observed mean, and the gains curve with its Gini index.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.calibration import plot_lift

        return _drawn(labels, plot_lift, self._result, data, bins, weights)

    def plot_predictive(
        self,
        new: Any,
        *,
        prob: float = 0.95,
        trials: Any = None,
        weights: Any = None,
        groups: KeptGroups = True,
        labels: Labels = None,
    ) -> "Figure":
        """P(t|x) at each of a few rows.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.distributions import plot_predictive

        predictive = self.predictive(new, trials=trials, weights=weights, groups=groups)
        return _drawn(labels, plot_predictive, predictive, self._model.schema, prob)

    def plot_boundary(
        self,
        x: str,
        y: str,
        *,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        data: Any = None,
        labels: Labels = None,
    ) -> "Figure":
        """A classifier's regions in the plane of two columns. The others are held as in `plot_fit`.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.boundary import plot_boundary
        from bayesglm.plots.observed import Scene

        return _drawn(labels, plot_boundary, Scene.of(self._result, data, at), x, y, prob)

    def plot_assumptions(self, *, labels: Labels = None) -> "Figure":
        """A panel for each check of `check_assumptions`.

        Returns
        -------
        Figure
        """
        from bayesglm.plots.assumptions import plot_assumptions

        return _drawn(labels, plot_assumptions, self.check_assumptions())

    # Export

    def to_arviz(self, *, draws: int | None = None, seed: Any = 0) -> "xarray.DataTree":
        """Everything that ArviZ uses.

        Parameters
        ----------
        draws
            Thins each chain to that many, for data too large to hold a value for every draw and row.

        Returns
        -------
        DataTree
            `idata` with log_likelihood, log_prior, posterior_predictive and, if the prior has draws, the prior groups.
        """
        return reports.to_arviz(self._result, draws, seed)

    def save(self, path: PathLike, *, rows: bool | None = None) -> None:
        """Write the fit to one netCDF file, which `load` and ArviZ open. A file already there is replaced whole.

        Parameters
        ----------
        rows
            The training rows are stored, in the columns that the model used, unless they are in a Dask frame.
            False leaves them out: the loaded fit then summarises, and predicts for new data.
        """
        from bayesglm.storage.saving import save

        save(self._result, path, rows)


def announced(problem: Problem, estimate: Estimate) -> Fit:
    """The fit, once the user has been warned of whatever is wrong with it."""
    for caution in (*estimate.cautions, *conflict_warnings(problem.model)):
        warn(caution)
    return Fit(problem.model, estimate, problem.design.tally, problem.design)
