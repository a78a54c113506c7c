"""`fit` and `build`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayesglm import families
from bayesglm.api.fitted import Fit, announced
from bayesglm.api.pooled import fit_imputed, fit_tables, require_tables
from bayesglm.arguments import explains_arguments
from bayesglm.data.table import is_dask
from bayesglm.design.design import Design, Scope, build_design
from bayesglm.design.geometry import with_whitened_parameters
from bayesglm.errors import BayesGLMError, listing, require_count, warn
from bayesglm.families import Family
from bayesglm.formula.functions import Functions
from bayesglm.imputation.gaps import Gaps
from bayesglm.inference.adaptation import adapted
from bayesglm.inference.conflict import conflict_warnings
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.methods import Procedure, problem_of, ready_to_sample
from bayesglm.inference.problem import Problem
from bayesglm.inference.sandwich import Clustered, with_robust_covariance
from bayesglm.model.model import Model
from bayesglm.model.resolution import PriorChoices
from bayesglm.priors import ElasticNet, Horseshoe, Prior
from bayesglm.runtime import Progress, generator, numerical_work

if TYPE_CHECKING:
    import pymc

IMPUTATIONS = 20


@explains_arguments
def fit(
    formula: str | Sequence[str],
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    method: str = "mcmc",
    prior: Prior | Mapping[str, Prior] | None = None,
    intercept_prior: Prior | None = None,
    aux_prior: Prior | Mapping[str, Prior] | None = None,
    group_prior: Prior | Mapping[str, Prior] | None = None,
    dispersion: float | None = None,
    weights: Any = None,
    frequency: Any = None,
    missing: str = "drop",
    imputations: int | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    sampler: str = "auto",
    optimizer: str = "newton",
    learning_rate: float | None = None,
    epochs: int | None = None,
    covariance: str | Clustered | None = None,
    functions: Functions | None = None,
) -> Fit:
    """Fit a generalized linear model.

    Parameters
    ----------
    formula
        Such as "y ~ x + g + (1|clinic)". Formulas for the family's own parameters follow, as in "y ~ x; sigma ~ x", or
        make a list with it.
    data
        A pandas, Polars, Arrow or Dask table, a dict of columns or a file's path. Left out, the formula's names are
        looked up where the call is made. A list of tables that were imputed elsewhere gives their pooled fit.
    family, link
        The response's distribution, by name or as an object, and its link if not the default.
    method
        "mcmc" for the posterior, "map" for its mode, "mle", or "reml" for a multilevel model's restricted MLE.
    prior
        For the slopes: one prior, or a dict from terms or coefficients to priors. Those of a parameter's formula are
        named as in "sigma|x".
    intercept_prior, aux_prior, group_prior
        For the intercept at the predictors' means, the family's own parameter, and each group standard deviation.
        aux_prior may be a dict by parameter, and group_prior one by grouping factor.
    dispersion
        A known φ (σ² for a Gaussian).
    weights, frequency
        A column's name, an array or a Series. Weights divide the variance; a frequency repeats the row.
    missing, imputations
        "drop" leaves out incomplete rows. "impute" draws the missing predictors, 20 times by default, and pools the
        fits.
    draws, chains, seed
        The draws kept in each chain. One seed gives one result.
    sampler
        "auto", or "nuts" to sample the PyMC model with nutpie.
    optimizer, learning_rate, epochs
        For "mle" and "map": "newton", or the textbook "gradient" or "sgd", with its rate and its most passes.
    covariance
        For "mle": "HC0" to "HC3", or Clustered(column).
    functions
        Your own functions for the formula, by name.

    Returns
    -------
    Fit

    Examples
    --------
    >>> posterior = bg.fit("passed ~ study + sleep", bg.datasets.exams(), family="bernoulli", seed=1)
    >>> lasso = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=bg.Lasso(1.0), method="map")
    >>> list(lasso.coef.index[lasso.coef != 0])
    ['Intercept', 'x1', 'x2', 'x5']
    """
    require_one_of("method", method, ("mcmc", "map", "mle", "reml"))
    require_one_of("sampler", sampler, ("auto", "nuts"))
    settings = Settings(draws, chains, generator(seed))
    priors = {"prior": prior, "intercept_prior": intercept_prior, "aux_prior": aux_prior, "group_prior": group_prior}
    _require_method(method, ("mcmc", "map"), priors)
    _require_method(method, ("mcmc",), {"sampler='nuts'": sampler == "nuts" or None})
    _require_method(method, ("mle",), {"covariance": covariance})
    _require_method(method, ("mle", "map"), {"optimizer": optimizer != "newton" or None})
    require_one_of("optimizer", optimizer, ("newton", "gradient", "sgd"))
    if optimizer == "newton" and (learning_rate is not None or epochs is not None):
        raise BayesGLMError("learning_rate and epochs need optimizer='gradient' or 'sgd'.")
    tables = data if isinstance(data, list | tuple) else None
    _require_imputable(missing, imputations, data, tables)
    choices, procedure = (
        PriorChoices(prior, intercept_prior, aux_prior, group_prior, dispersion),
        Procedure(method, settings, sampler == "nuts"),
    )
    if optimizer != "newton":
        from bayesglm.inference.optimize.gradient import Ascent

        procedure = replace(procedure, ascent=Ascent(optimizer, learning_rate, epochs, settings.rng))
    source, gaps = tables[0] if tables else data, Gaps(settings.rng) if missing == "impute" else None

    def solve(design: Design, model: Model | None) -> tuple[Problem, Estimate]:
        problem, estimate = procedure.run(problem_of(model, design) if model else _problem(design, choices, procedure))
        return problem, estimate if covariance is None else with_robust_covariance(
            problem, estimate, covariance, source
        )

    with numerical_work("Fitting"):
        design = design_for(formula, source, family, link, weights, frequency, functions, gaps)
        if design.schema.formula.marginal:
            _require_marginal(method, prior, optimizer, covariance)
        if gaps and (serial := design.schema.formula.serial):
            raise BayesGLMError(
                f"missing='impute' takes the rows as independent, which '{serial.name}' denies. Leave it out: dropped "
                "rows are gaps in the series."
            )
        if gaps:
            problem, estimate = fit_imputed(design, gaps, imputations or IMPUTATIONS, dispersion, solve, settings)
        elif tables:
            problem, estimate = fit_tables(design, tables, weights, frequency, solve, settings)
        else:
            problem, estimate = solve(design, None)
    return announced(problem, estimate)


def _problem(design: Design, choices: PriorChoices, procedure: Procedure) -> Problem:
    for name, prior in (
        choices.prior.items() if procedure.method == "map" and isinstance(choices.prior, Mapping) else ()
    ):
        if _is_learned(prior):
            raise BayesGLMError(
                f"On some terms only, as on '{name}', only method='mcmc' learns the scale of {prior}. For the MAP, "
                "give a penalty its lam, as in Lasso(0.1)."
            )
    if procedure.method == "map" and not design.schema.formula.marginal:
        from bayesglm.inference.optimize.penalised import with_chosen_penalty

        choices = with_chosen_penalty(design, choices, procedure.settings.rng)
    return adapted(Problem.of(design, choices, with_priors=procedure.method in ("mcmc", "map")), choices)


def _is_learned(prior: Any) -> bool:
    return isinstance(prior, Horseshoe) or (isinstance(prior, ElasticNet) and prior.lam is None)


def _require_imputable(missing: str, imputations: int | None, data: Any, tables: Any) -> None:
    require_one_of("missing", missing, ("drop", "impute"))
    if tables is not None:
        require_tables(tables)
    if missing == "impute" and (tables or is_dask(data)):
        raise BayesGLMError("missing='impute' takes one table in memory, not a list of tables or a Dask frame.")
    if imputations is not None and missing != "impute":
        raise BayesGLMError("imputations has no effect without missing='impute'.")
    if imputations is not None and require_count("imputations", imputations) < 2:
        raise BayesGLMError("imputations must be 2 or more: one table cannot show what the missing values cost.")


@explains_arguments
def build(
    formula: str | Sequence[str],
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    prior: Prior | Mapping[str, Prior] | None = None,
    intercept_prior: Prior | None = None,
    aux_prior: Prior | Mapping[str, Prior] | None = None,
    group_prior: Prior | Mapping[str, Prior] | None = None,
    dispersion: float | None = None,
    weights: Any = None,
    frequency: Any = None,
    functions: Functions | None = None,
) -> "pymc.Model":
    """The plain PyMC model whose posterior `fit` draws from, given the same arguments.

    Parameters
    ----------
    formula, data, family, link, prior, intercept_prior, aux_prior, group_prior
        As for `fit`.
    dispersion, weights, frequency, functions
        As for `fit`.

    Returns
    -------
    pymc.Model
        To sample, extend or draw.

    Examples
    --------
    >>> model = bg.build("Sales ~ TV + Radio", ads)
    >>> [variable.name for variable in model.observed_RVs]
    ['Sales']
    """
    with numerical_work("Building the model"):
        from bayesglm.model.pymc_model import build_pymc_model

        design = design_for(formula, data, family, link, weights, frequency, functions)
        choices = PriorChoices(prior, intercept_prior, aux_prior, group_prior, dispersion)
        problem = ready_to_sample(adapted(Problem.of(design, choices), choices))
    for caution in conflict_warnings(problem.model):
        warn(caution)
    with Progress("Building the model"):
        return build_pymc_model(problem.model, problem.design)


def design_for(
    formula: str | Sequence[str],
    data: Any,
    family: str | Family,
    link: str | None,
    weights: Any,
    frequency: Any,
    functions: Functions | None,
    gaps: Gaps | None = None,
) -> Design:
    """To be called directly by a public function, whose caller's variables stand in for absent data."""
    if data is None:
        caller = sys._getframe(3)  # beyond that function and `explains_arguments`
        data = Scope({**caller.f_globals, **caller.f_locals})
    design = build_design(
        formula, data, families.get(family, link), weights, frequency, functions, gaps.fill if gaps else None
    )
    design = with_whitened_parameters(design)
    may_be_shares = design.family.has_trials and weights is not None and not design.schema.counted
    shares = may_be_shares and design.rows.sample(1).observed.trials is not None
    return replace(design, family=replace(design.family, trials_in_weights=shares))


def require_one_of(name: str, value: Any, options: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in options:
        raise BayesGLMError(f"{name} must be one of {listing(options)}, not {value!r}.")


def _require_method(method: str, suitable: tuple[str, ...], arguments: dict[str, Any]) -> None:
    for name in (name for name, value in arguments.items() if value is not None and method not in suitable):
        raise BayesGLMError(
            f"{name} has no effect with method='{method}'. Use method={' or '.join(map(repr, suitable))}."
        )


def _require_marginal(method: str, prior: Any, optimizer: str, covariance: Any) -> None:
    if optimizer != "newton":
        raise BayesGLMError(f"optimizer='{optimizer}' cannot integrate out group terms or smooths. Leave it out.")
    if covariance is not None:
        raise BayesGLMError(
            "covariance= is for a model without group terms, smooths or serial correlation, whose standard errors "
            "come from the marginal likelihood. Leave out one or the other."
        )
    if method == "map" and _is_learned(prior):
        raise BayesGLMError(
            f"With group terms or smooths, only method='mcmc' learns the scale of {prior}. For the MAP, give a penalty "
            "its lam, as in Ridge(0.1)."
        )
