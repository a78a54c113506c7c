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

    It prints, displays in a notebook, and pickles. Wherever a method takes rows, they are a table in any form that
    `fit` takes. Intervals have equal tails.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", bg.datasets.advertising(), seed=1)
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
        """The formula, as it was given.

        Returns
        -------
        str

        Examples
        --------
        >>> sales.formula
        'Sales ~ TV + Radio'
        """
        return self._model.schema.formula.text

    @property
    def family(self) -> Family:
        """The response's distribution, with its link.

        Returns
        -------
        Family

        Examples
        --------
        >>> claims.family.name, claims.family.link.name
        ('poisson', 'log')
        """
        return self._model.family

    @property
    def method(self) -> str:
        """The `method` that `fit` was given.

        Returns
        -------
        str
            "mcmc", "map", "mle" or "reml".

        Examples
        --------
        >>> sales.method, ols.method
        ('mcmc', 'mle')
        """
        return "reml" if self._estimate.restricted else self._estimate.method

    @property
    def algorithm(self) -> str:
        """The sampler or optimiser that ran.

        Returns
        -------
        str

        Examples
        --------
        >>> sales.algorithm
        'independence Metropolis'
        """
        return self._estimate.algorithm

    @property
    def history(self) -> pd.Series:
        """The loss after each pass over the rows, for optimizer="gradient" or "sgd".

        Returns
        -------
        Series
            Indexed by epoch.

        Examples
        --------
        >>> loss = bg.fit("Sales ~ TV + Radio", ads, method="mle", optimizer="gradient").history
        """
        return estimates.history(self._result)

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The draws, for ArviZ and PyMC. A point estimate is its only draw.

        Returns
        -------
        DataTree
            Under the names of the variables of `pymc_model`.

        Examples
        --------
        >>> sales.idata.posterior["beta"].shape
        (4, 1000, 2)
        """
        with Progress("Gathering the draws"):
            from bayesglm.results.tree import data_tree

            return data_tree(self._model, self._estimate, self._design)

    @cached_property
    def pymc_model(self) -> "pymc.Model":
        """The model whose posterior this is. For the MLE, its priors are flat.

        Returns
        -------
        pymc.Model

        Examples
        --------
        >>> sorted(variable.name for variable in sales.pymc_model.free_RVs)
        ['Intercept_centered', 'beta', 'sigma']
        """
        with Progress("Building the model"):
            from bayesglm.model.pymc_model import build_pymc_model

            return build_pymc_model(self._model, self._result.training("The PyMC model"))

    # Estimates

    @property
    def params(self) -> pd.Series:
        """The coefficients and every other scalar parameter: estimates, or posterior means.

        Returns
        -------
        Series
            By name, such as `sigma`, `cutpoint[1]` or `sd(Intercept|g)`.

        Examples
        --------
        >>> list(sales.params.index)
        ['Intercept', 'TV', 'Radio', 'sigma']
        """
        return estimates.params(self._result)

    @property
    def coef(self) -> pd.Series:
        """The coefficients: estimates, or posterior means.

        Returns
        -------
        Series
            By column. In a softmax they are named `level|column`.

        Examples
        --------
        >>> ols.coef.round(3).to_dict()
        {'Intercept': 2.821, 'TV': 0.044, 'Radio': 0.197}
        """
        return estimates.coef(self._result)

    @property
    def se(self) -> pd.Series:
        """The coefficients' standard errors, or their posterior standard deviations.

        Returns
        -------
        Series
            Indexed like `coef`.

        Examples
        --------
        >>> ols.se.round(3).to_dict()
        {'Intercept': 0.316, 'TV': 0.001, 'Radio': 0.008}
        """
        return estimates.se(self._result)

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance: the one behind `se`, robust if that is, or the posterior's.

        Returns
        -------
        DataFrame
            With the names of `coef` on both axes.

        Examples
        --------
        >>> ols.cov.shape
        (3, 3)
        """
        return estimates.cov(self._result)

    @property
    def draws(self) -> pd.DataFrame:
        """The posterior draws, for method="mcmc".

        Returns
        -------
        DataFrame
            A row for each (chain, draw), and a column for each of `params`.

        Examples
        --------
        >>> print((sales.draws["Radio"] > sales.draws["TV"]).mean())
        1.0
        """
        return estimates.draws(self._result)

    @property
    def nobs(self) -> int:
        """The rows used, counted by their frequency.

        Returns
        -------
        int

        Examples
        --------
        >>> sales.nobs
        200
        """
        return round(self._result.statistics.nobs)

    @property
    def deviance(self) -> float:
        """The deviance at the estimate, or at the posterior mean.

        Returns
        -------
        float

        Examples
        --------
        >>> print(f"{exams.deviance:.1f}")
        192.8
        """
        return self._result.statistics.deviance

    @property
    def loglik(self) -> float:
        """The log likelihood, as R's `logLik` gives it. A posterior's is at its mean.

        Returns
        -------
        float
            Marginal, for a point estimate with group terms.

        Examples
        --------
        >>> print(f"{exams.loglik:.1f}")
        -96.4
        """
        return self._result.statistics.loglik

    @property
    def dispersion(self) -> float:
        """φ: Pearson's estimate for the MLE, and otherwise its posterior mean or mode, or the value it was held at.

        Returns
        -------
        float
            σ² for a Gaussian.

        Examples
        --------
        >>> print(f"{ols.dispersion:.2f}")
        2.93
        """
        return estimates.dispersion(self._result)

    @property
    def aic(self) -> float:
        """Akaike's information criterion.

        Returns
        -------
        float
            NaN for a posterior with group terms: use `loo`.

        Examples
        --------
        >>> print(f"{exams.aic:.1f}")
        198.8
        """
        return self._result.statistics.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion.

        Returns
        -------
        float
            NaN for a posterior with group terms: use `loo`.

        Examples
        --------
        >>> print(f"{exams.bic:.1f}")
        209.4
        """
        return self._result.statistics.bic

    def summary(self, prob: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """The estimates, with their intervals.

        Parameters
        ----------
        prob
            The intervals' probability.
        exp
            Whether to give odds or rate ratios.

        Returns
        -------
        DataFrame
            A row for each of `params`. A posterior has `mean`, `sd`, `median`, `lower`, `upper` and its convergence
            checks. A point estimate has `estimate`, `se`, `lower` and `upper`, and an MLE its tests.

        Examples
        --------
        >>> exams.summary(exp=True).loc[["study", "sleep"], ["estimate", "lower", "upper"]].round(2)
               estimate  lower  upper
        study      1.83   1.59   2.10
        sleep      1.69   1.22   2.35
        """
        return estimates.summary(self._result, prob, exp)

    def group_effects(self, group: str | None = None, prob: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """How far each level's coefficients lie from the population's.

        Parameters
        ----------
        group
            One grouping factor; by default, all of them.
        prob
            The intervals' probability.
        exp
            Whether to give each level's odds or rate ratio against the median group.

        Returns
        -------
        DataFrame
            Indexed by (group, effect, level), or by (effect, level) for one group.

        Examples
        --------
        >>> by_school = schools.group_effects("school")
        """
        with Progress("Summarising"):
            return level_effects(self._model, self._estimate, group, prob, exp)

    def smooths(self) -> pd.DataFrame:
        """For each smooth and monotone effect, its effective degrees of freedom and the most that it could have.

        Returns
        -------
        DataFrame
            A row for each curve.

        Examples
        --------
        >>> wave = bg.fit("t ~ s(x)", bg.datasets.sine_wave(), method="reml")
        >>> table = wave.smooths()
        """
        with numerical_work():
            return smooth_table(self._result)

    def page(self) -> Page:
        """What the fit prints and displays.

        Returns
        -------
        Page
            Its `text()` and `html()` give the two forms.

        Examples
        --------
        >>> sales.page().text().splitlines()[0]
        'Gaussian GLM, identity link: posterior'
        """
        return reports.page(self._result)

    def update(self, more: Any, *, weights: Any = None, frequency: Any = None, seed: Any = None) -> Fit:
        """The fit to its own rows and `more`, by the same method, under the priors and transforms that it has.

        Parameters
        ----------
        more
            A table, which may bring new levels of a grouping factor.
        weights, frequency
            Of its rows, unless it has the columns that this fit took them from.
        seed
            One seed gives one result.

        Returns
        -------
        Fit
            A new one. Its posterior is this one's, updated by the new rows' likelihood.

        Examples
        --------
        >>> first = bg.fit("Sales ~ TV + Radio", ads[:150], seed=1)
        >>> first.update(ads[150:], seed=1).nobs
        200
        """
        with numerical_work("Fitting"):
            problem, estimate = updated(self._result, more, weights, frequency, seed)
        return announced(problem, estimate)

    # Predictions

    def predict(self, new: Any = None, *, groups: KeptGroups = True, outcome: str = "response") -> Any:
        """The mean, E[t|x], for each row.

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        groups
            The grouping factors whose effects are kept. False sets them all to zero.
        outcome
            "original" gives the mean of y where the response is log(y).

        Returns
        -------
        Series or DataFrame
            The means, or each class's probability. An incomplete row gets NaN, and a Dask frame a lazy result.

        Examples
        --------
        >>> ols.predict(plans).round(1).tolist()
        [7.0, 21.6]
        """
        return prediction.predict(self._result, new, groups, outcome)

    def classify(self, new: Any = None, threshold: float | None = None, *, groups: KeptGroups = True) -> Any:
        """The most probable class of each row.

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        threshold
            Of two classes, the success is chosen where its probability exceeds this.
        groups
            As in `predict`.

        Returns
        -------
        Series
            In the response's own labels.

        Examples
        --------
        >>> exams.classify({"study": [2, 7], "sleep": [6, 7]}).tolist()
        ['no', 'yes']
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
        """The distribution of a new response, P(t|x), for each row.

        It averages over the posterior draws. For a Gaussian MLE it is Student's t, as in R, and for other point
        estimates it averages over the approximation that gives their standard errors.

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        trials, weights
            A number, a column's name or a value for each row.
        groups, outcome
            As in `predict`.

        Returns
        -------
        Predictive
            With intervals, quantiles, densities and samples.

        Examples
        --------
        >>> ols.predictive(plans).interval(0.9).round(1)
           lower  upper
        0    4.1    9.8
        1   18.7   24.5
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

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        draws
            How many to take from the prior.
        seed
            One seed gives one result.
        trials, weights
            As in `predictive`.
        groups
            As in `predict`.

        Returns
        -------
        Predictive
            As `predictive` gives.

        Examples
        --------
        >>> plausible = sales.prior_predictive(plans, seed=1).interval(0.9)
        """
        return prediction.prior_predictive(self._result, new, draws, seed, trials, weights, groups)

    def score(
        self, new: Any = None, *, weights: Any = None, frequency: Any = None, groups: KeptGroups = True
    ) -> pd.Series:
        """How well `predict` matches the rows' responses. Incomplete rows are left out.

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        weights, frequency
            How much each row counts: a column's name, or a value for each row.
        groups
            As in `predict`.

        Returns
        -------
        Series
            Numbers get `mse`, `rmse`, `mae` and `deviance`, and censored ones `log_loss`, `concordance` and `deviance`.
            Classes get `log_loss`, `accuracy`, `brier`, `deviance` and `auc`.

        Examples
        --------
        >>> exams.score()[["accuracy", "auc"]].round(2).to_dict()
        {'accuracy': 0.82, 'auc': 0.91}
        """
        return prediction.score(self._result, new, weights, frequency, groups)

    def latent(self, new: Any = None, n: int = 1000, *, seed: Any = None, groups: KeptGroups = True) -> Array:
        """Draws of a binary fit's latent score, η + noise, which is above zero for a success.

        The noise is logistic under the logit, normal under the probit, and Gumbel under the cloglog.

        Parameters
        ----------
        new
            The rows; by default, the training rows.
        n
            How many draws.
        seed
            One seed gives one result.
        groups
            As in `predict`.

        Returns
        -------
        ndarray
            n × rows.

        Examples
        --------
        >>> exams.latent({"study": [2, 7], "sleep": [6, 7]}, n=500, seed=1).shape
        (500, 2)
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
        new
            The rows; by default, the training rows.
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
        prob
            The intervals' probability.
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
        >>> rates = claims.means(at={"area": ["city", "rural"], "exposure": 1})
        >>> rates["estimate"].round(2).to_dict()
        {'city': 0.4, 'rural': 0.25}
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

        A number gets the average slope, and a factor or two-valued column each level against the first.

        Parameters
        ----------
        name
            The column; by default, each in turn.
        new, by, at, weights, frequency, groups, balanced, outcome, prob, draws
            As in `means`.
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
        >>> claims.effects("area", scale="ratio")["estimate"].round(2).tolist()
        [0.63, 0.87]
        >>> interaction = claims.effects("age", by="area", between=True)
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
        new
            The rows; by default, the training rows.
        by, at, weights
            As in `means`. For a curve for each row of `new`, name a column that tells them apart as `by`.
        times
            At which to give the curves; by default, a few round ones.
        horizon
            The time up to which the restricted mean counts; by default, the end of the follow-up.
        groups
            As in `predict`.
        prob
            The intervals' probability.

        Returns
        -------
        Survival
            It prints, and has the tables `curves`, `median` and `restricted_mean`.

        Examples
        --------
        >>> curves = trial.survival(at={"treatment": ["drug", "placebo"]}, times=[12, 24], horizon=36)
        >>> curves.restricted_mean["estimate"].round().to_dict()
        {'drug': 21.0, 'placebo': 14.0}
        """
        return survival(self._result, Scope(new, by, weights, None, groups, False), at, times, horizon, prob)

    def hypothesis(self, *expressions: str, rope: Rope = None, prob: float = 0.95, draws: bool = False) -> pd.DataFrame:
        """Weigh claims about `params`, such as "a > 2 * b" or "a + b = 0".

        Parameters
        ----------
        expressions
            In the arithmetic of a formula, with back-ticks around odd names. One with no comparison is set against 0.
            For a posterior, inequalities may be joined by `&` and `|`.
        rope
            A region of practical equivalence for left − right: (low, high), or a half-width.
        prob
            The intervals' probability.
        draws
            Whether to return a posterior's draws of left − right.

        Returns
        -------
        DataFrame
            A row for each expression, which summarises left − right. It adds the claim's `probability`, or an MLE's
            `p_value`; and with `rope`, `in_rope` or an MLE's `p_equivalence`.

        Examples
        --------
        >>> sales.hypothesis("Radio > 2 * TV")["probability"].tolist()
        [1.0]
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

        Examples
        --------
        >>> claims.anova()["statistic"].round(1).to_dict()
        {'age': 114.0, 'area': 26.6}
        """
        return anova(self._result)

    # Checks

    def diagnose(self) -> Diagnosis:
        """Whether the sampler or optimiser converged, and which coefficients the prior dominates or contradicts.

        Returns
        -------
        Diagnosis
            A report that prints, whose `ok` is the verdict.

        Examples
        --------
        >>> sales.diagnose().ok
        True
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

        Examples
        --------
        >>> line = bg.fit("price ~ area + age + district", bg.datasets.house_prices(), method="mle")
        >>> "homoskedasticity" in line.check_assumptions().failed
        True
        """
        return reports.assumptions(self._result, alpha, seed)

    def vif(self, *, by_predictor: bool = False) -> pd.Series:
        """How many times each slope's variance is inflated by its correlation with the other columns.

        Parameters
        ----------
        by_predictor
            Whether to take a factor's dummies, or x with its powers, as one, and leave out interactions.

        Returns
        -------
        Series
            By column, or by predictor.

        Examples
        --------
        >>> ols.vif().round(2).to_dict()
        {'TV': 1.0, 'Radio': 1.0}
        """
        return reports.vif(self._result, by_predictor)

    def influence(self) -> pd.DataFrame:
        """How much each training row moves the fit.

        Returns
        -------
        DataFrame
            `leverage`, `cooks_distance` and the `studentized` residual.

        Examples
        --------
        >>> worst = ols.influence().nlargest(3, "cooks_distance")
        """
        return reports.influence(self._result)

    def residuals(self, kind: str = "deviance", *, seed: Any = 0) -> Any:
        """The residuals of the rows used.

        Parameters
        ----------
        kind
            "deviance", "response", "pearson", "working", "standardized", "studentized" or "quantile".
        seed
            For the randomisation of the quantile residuals of counts and classes.

        Returns
        -------
        Series or DataFrame
            Several classes have a column each of "response" and "pearson" residuals.

        Examples
        --------
        >>> ols.residuals("response").head(3).round(2).tolist()
        [0.01, 0.21, -0.98]
        """
        return reports.residuals(self._result, kind, seed)

    def loo(self, budget: float = BUDGET, *, seed: Any = 0) -> "ELPDData":
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling, and by refitting where that fails.

        Parameters
        ----------
        budget
            Seconds for refitting the rows whose Pareto k is too high, the worst first. They are estimated from the size
            of the problem, not read from a clock, so one seed gives one result. 0 refits nothing.
        seed
            One seed gives one result.

        Returns
        -------
        ELPDData
            As `arviz.loo` returns it. A refitted row's Pareto k is 0.

        Examples
        --------
        >>> elpd = sales.loo().elpd
        """
        return reports.loo(self._result, budget, seed)

    def kfold(self, folds: Any = 10, *, seed: Any = 0) -> "ELPDData":
        """Cross-validation by refitting without each fold, under this fit's own priors and transforms.

        Parameters
        ----------
        folds
            A number of random folds; or a column of the model, or a value for each row, whose levels are each held out
            whole. A held-out group is predicted as a new one.
        seed
            One seed gives one result.

        Returns
        -------
        ELPDData
            As `loo` gives, without Pareto k.

        Examples
        --------
        >>> elpd = sales.kfold(5).elpd
        """
        return reports.kfold(self._result, folds, seed)

    def log_evidence(self, *, seed: Any = 0) -> pd.Series:
        """The log marginal likelihood, by bridge sampling. It depends on the priors' widths, and refuses a flat one.

        Parameters
        ----------
        seed
            One seed gives one result.

        Returns
        -------
        Series
            The `estimate`, and its Monte Carlo error `se`.

        Examples
        --------
        >>> without_radio = bg.fit("Sales ~ TV", ads, seed=1)
        >>> log_bayes_factor = sales.log_evidence()["estimate"] - without_radio.log_evidence()["estimate"]
        """
        return reports.log_evidence(self._result, seed)

    def r2(self, prob: float = 0.95) -> pd.Series:
        """The share of the response's variance that the fit explains.

        Parameters
        ----------
        prob
            The intervals' probability.

        Returns
        -------
        Series
            The Bayesian R² (`mean`, `sd`, `lower`, `upper`), or for a point estimate the ordinary one (`estimate`).

        Examples
        --------
        >>> ols.r2().round(3).to_dict()
        {'estimate': 0.878}
        """
        return reports.r2(self._result, prob)

    # Figures

    def plot_posterior(self, names: Names = None, *, prob: float = 0.95, labels: Labels = None) -> "Figure":
        """Each parameter's posterior density, mean and interval.

        Parameters
        ----------
        names
            The parameters, or whole terms, to draw.
        prob
            The intervals' probability.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_posterior(["TV", "Radio"])
        """
        from bayesglm.plots.parameters import plot_posterior

        return _drawn(labels, plot_posterior, self._result, names, prob)

    def plot_forest(
        self, names: Names = None, *, prob: float = 0.95, exp: bool = False, labels: Labels = None
    ) -> "Figure":
        """The slopes and their intervals on one axis, for any method.

        Parameters
        ----------
        names
            The parameters, or whole terms, to draw.
        prob
            The intervals' probability.
        exp
            Whether to give odds or rate ratios.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = claims.plot_forest(exp=True, labels={"age": "Age in years"})
        """
        from bayesglm.plots.parameters import plot_forest

        return _drawn(labels, plot_forest, self._result, names, prob, exp)

    def plot_trace(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """Each chain's density and path.

        Parameters
        ----------
        names
            The parameters, or whole terms, to draw.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_trace("TV")
        """
        from bayesglm.plots.parameters import plot_trace

        return _drawn(labels, plot_trace, self._result, names)

    def plot_pair(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """The joint posterior, two parameters at a time.

        Parameters
        ----------
        names
            The parameters, or whole terms, to draw.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_pair(["TV", "Radio"])
        """
        from bayesglm.plots.parameters import plot_pair

        return _drawn(labels, plot_pair, self._result, names)

    def plot_prior_posterior(self, names: Names = None, *, labels: Labels = None) -> "Figure":
        """Each parameter's prior beside its posterior.

        Parameters
        ----------
        names
            The parameters, or whole terms, to draw.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_prior_posterior("sigma")
        """
        from bayesglm.plots.parameters import plot_prior_posterior

        return _drawn(labels, plot_prior_posterior, self._result, names)

    def plot_smooths(
        self,
        names: str | Sequence[str] | None = None,
        *,
        prob: float = 0.95,
        residuals: bool = True,
        labels: Labels = None,
    ) -> "Figure":
        """A panel for each smooth and monotone effect, on the scale of its linear predictor.

        Parameters
        ----------
        names
            Smooths as the fit prints them, or the columns that they are of; by default, the first 24.
        prob
            The pointwise intervals' probability.
        residuals
            Whether to draw the partial residuals.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> curved = bg.fit("price ~ s(area) + s(age) + district", bg.datasets.house_prices(), method="reml")
        >>> figure = curved.plot_smooths("area")
        """
        from bayesglm.plots.smooths import plot_smooths

        return _drawn(labels, plot_smooths, self._result, names, prob, residuals)

    def plot_forecast(
        self, new: Any = None, *, series: Any = None, prob: float = 0.95, labels: Labels = None
    ) -> "Figure":
        """Each series of a model with `ar1`, with its predictions one step ahead and its forecast.

        Parameters
        ----------
        new
            The rows to forecast. A number of steps will do if no predictor but the time changes within a series.
        series
            Which to draw, by their labels; by default, the first 12.
        prob
            The probability of the forecast's band.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> gas = bg.datasets.gas_use()
        >>> past = bg.fit("use ~ s(temperature) + ar1(month)", gas[:-12], method="reml")
        >>> figure = past.plot_forecast(gas[-12:])
        """
        from bayesglm.plots.series import plot_forecast

        return _drawn(labels, plot_forecast, self._result, new, series, prob)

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
        group
            As in `group_effects`.
        prob
            The intervals' probability.
        exp
            Whether to draw odds or rate ratios.
        levels
            The levels to draw, or how many of the lowest and of the highest. Up to 100 are named.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = schools.plot_groups("school", levels=5)
        """
        from bayesglm.plots.groups import plot_groups

        return _drawn(labels, plot_groups, self._result, group, prob, exp, levels)

    def plot_ppc(
        self, data: Any = None, *, kind: str | None = None, prob: float = 0.95, seed: Any = 0, labels: Labels = None
    ) -> "Figure":
        """The responses of the training rows, or of `data`, beside data sets simulated from the fit.

        Parameters
        ----------
        data
            Rows to draw, with their responses; by default, the training rows.
        kind
            "density", "ecdf", "rootogram" or "calibration"; by default, the one that suits the response.
        prob
            The intervals' probability.
        seed
            One seed gives one result.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_ppc(kind="ecdf")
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

        Parameters
        ----------
        by, at, groups
            As in `survival`.
        data
            Rows to draw, with their responses; by default, the training rows.
        prob
            The intervals' probability.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = trial.plot_survival(by="treatment")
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
        predictor
            The column; by default, the formula's first.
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
        prob
            The intervals' probability.
        data
            Rows to draw, with their responses; by default, the training rows.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_fit("TV", adjust=True)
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

        Parameters
        ----------
        new, by, at, weights, frequency, groups, balanced, outcome, prob
            As in `means`.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = claims.plot_means(at={"age": range(20, 81, 5), "exposure": 1})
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

        Parameters
        ----------
        name, new, values, by, at, scale, pairwise, between, weights, frequency, groups, balanced, outcome, prob
            As in `effects`.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = claims.plot_effects("area", scale="ratio", pairwise=True)
        """
        from bayesglm.plots.answers import plot_answer

        scope = Scope(new, by, weights, frequency, groups, balanced)
        answer = questions.effects(self._result, scope, name, values, at, outcome, scale, pairwise, between)
        return _drawn(labels, plot_answer, answer, prob, of_effects=True)

    def plot_calibration(
        self, data: Any = None, *, bins: int = 10, prob: float = 0.95, weights: Any = None, labels: Labels = None
    ) -> "Figure":
        """The observed mean against the predicted, in bins of the training rows or of `data`. Exposures give rates.

        Parameters
        ----------
        data
            Rows to draw, with their responses; by default, the training rows.
        bins
            How many bins, of about equal weight.
        prob
            The intervals' probability.
        weights
            How much each row counts.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = exams.plot_calibration(bins=5)
        """
        from bayesglm.plots.calibration import plot_calibration

        return _drawn(labels, plot_calibration, self._result, data, bins, prob, weights)

    def plot_lift(self, data: Any = None, *, bins: int = 10, weights: Any = None, labels: Labels = None) -> "Figure":
        """How well the predictions sort the rows: each bin's observed mean, and the gains curve with its Gini index.

        Parameters
        ----------
        data
            Rows to draw, with their responses; by default, the training rows.
        bins
            How many bins, of about equal weight.
        weights
            How much each row counts.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = claims.plot_lift()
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

        Parameters
        ----------
        new
            Up to 8 rows.
        prob
            The intervals' probability.
        trials, weights, groups
            As in `predictive`.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = sales.plot_predictive(plans)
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
        """A classifier's regions in the plane of two columns.

        Parameters
        ----------
        x, y
            The columns on the two axes.
        at
            Values at which to hold the other columns, as in `plot_fit`.
        prob
            The intervals' probability.
        data
            Rows to draw, with their responses; by default, the training rows.
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = exams.plot_boundary("study", "sleep")
        """
        from bayesglm.plots.boundary import plot_boundary
        from bayesglm.plots.observed import Scene

        return _drawn(labels, plot_boundary, Scene.of(self._result, data, at), x, y, prob)

    def plot_assumptions(self, *, labels: Labels = None) -> "Figure":
        """A panel for each check of `check_assumptions`.

        Parameters
        ----------
        labels
            From the names of columns, levels and parameters to the text to show for them.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = ols.plot_assumptions()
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
        seed
            One seed gives one result.

        Returns
        -------
        DataTree
            `idata` with log_likelihood, log_prior, posterior_predictive and, if the prior has draws, the prior groups.

        Examples
        --------
        >>> sales.to_arviz(draws=100).log_likelihood["Sales"].shape
        (4, 100, 200)
        """
        return reports.to_arviz(self._result, draws, seed)

    def save(self, path: PathLike, *, rows: bool | None = None) -> None:
        """Write the fit to one netCDF file, which `load` and ArviZ open. A file already there is replaced whole.

        Parameters
        ----------
        path
            The file to write.
        rows
            The training rows are stored, in the columns that the model used, unless they are in a Dask frame. False
            leaves them out: the loaded fit then summarises, and predicts for new data.

        Returns
        -------
        None

        Examples
        --------
        >>> sales.save("sales.nc")
        >>> bg.load("sales.nc").formula
        'Sales ~ TV + Radio'
        """
        from bayesglm.storage.saving import save

        save(self._result, path, rows)


def announced(problem: Problem, estimate: Estimate) -> Fit:
    """The fit, once the user has been warned of whatever is wrong with it."""
    for caution in (*estimate.cautions, *conflict_warnings(problem.model)):
        warn(caution)
    return Fit(problem.model, estimate, problem.design.tally, problem.design)
