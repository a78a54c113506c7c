"""Type II tests: each term against the model that has every other term but those that contain it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.design.design import Design, design_of_frame
from bayesglm.errors import BayesGLMError
from bayesglm.formula.parsing import Term, Terms, term_name
from bayesglm.inference.optimize.point import fit_mle
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import Statistics, fit_statistics
from bayesglm.model.resolution import PriorChoices
from bayesglm.results.answers import noted
from bayesglm.results.result import Result
from bayesglm.results.smooths import flatness_tests
from bayesglm.results.tables import degrees_of_freedom, wald_freedom
from bayesglm.runtime import Progress, numerical_work

type Loss = Callable[[tuple[Term, ...]], tuple[float, int]]
"""From some terms: the χ² statistic for leaving them all out, and its degrees of freedom."""


def anova(result: Result) -> pd.DataFrame:
    if result.method != "mle":
        raise BayesGLMError(
            f"anova() tests maximum likelihood fits, but this one used method='{result.method}'. Refit with "
            "method='mle', or set fits with and without a term side by side with compare()."
        )
    terms, robust = result.model.schema.formula.fixed.reported, result.estimate.covariance
    pooling = result.estimate.pooling
    if not terms and not result.model.own_curves:
        raise BayesGLMError("This model has no terms to test.")
    with numerical_work(), Progress("Testing terms", len(terms)) as progress:
        loss, rows = cache(_wald(result) if robust or pooling else _likelihood_ratio(result)), {}
        for term in terms:
            without = tuple(other for other in terms if set(term) <= set(other))
            (more, lost), (less, kept) = loss(without), loss(tuple(other for other in without if other != term))
            rows[term_name(term)] = lost - kept, max(more - less, 0.0)
            progress.advance()
        rows |= flatness_tests(result)
    table = pd.DataFrame(rows.values(), list(rows), ["df", "statistic"])
    kind = f"Wald tests with robust ({robust}) standard errors" if robust else "likelihood-ratio tests"
    kind = f"Wald tests, pooled over {pooling.tables} imputed tables" if pooling else kind
    note = f"Type II {kind}: each term after all the others, except those that contain it."
    note += " A smooth or monotone effect has an approximate Wald test of being flat." * bool(result.model.own_curves)
    note += " For a parameter's own formula, use hypothesis() or compare()." * bool(result.family.modelled)
    note += " The models were refitted by maximum likelihood, not REML." * (result.estimate.restricted and not pooling)
    if pooling and (root := result.estimate.root) is not None:
        each = wald_freedom(result.model, result.estimate, root[: len(result.model.coef_terms)].T)
        least, ratio = (
            pd.Series(each).groupby(result.model.coef_terms).min().reindex(table.index).fillna(each.min()),
            table["statistic"] / table["df"],
        )
        note += " p_value is that of F, the statistic over df, with the least of the term's own degrees of freedom."
        return noted(table.assign(F=ratio, p_value=special.fdtrc(table["df"], least, ratio)), note)
    freedom = wald_freedom(result.model, result.estimate)
    if not np.isfinite(freedom):
        return noted(table.assign(p_value=special.chdtrc(table["df"], table["statistic"])), note)
    ratio = table["statistic"] / table["df"]
    note += f" p_value is that of F, the statistic over df, with {freedom:,.0f} denominator degrees of freedom."
    return noted(table.assign(F=ratio, p_value=special.fdtrc(table["df"], freedom, ratio)), note)


def refitted(result: Result, design: Design) -> Statistics:
    """Of the maximum likelihood fit to these rows and terms."""
    problem = Problem.of(design, PriorChoices(None, None, None, None, result.model.dispersion), with_priors=False)
    if design.schema.formula.marginal:
        from bayesglm.inference.optimize.marginal.point import fit_marginal

        statistics = fit_marginal(problem).statistics
    else:
        statistics = fit_mle(problem).statistics
    assert statistics is not None
    return statistics


def _likelihood_ratio(result: Result) -> Loss:
    design, model = result.training("anova"), result.model
    # Restricted likelihoods of different fixed terms are not comparable.
    full = refitted(result, design) if result.estimate.restricted else result.statistics
    # As in R, an estimated φ is the full model's throughout, which makes the Gaussian F test exact.
    by_deviance = np.isfinite(degrees_of_freedom(model, result.estimate))

    def loss(dropped: tuple[Term, ...]) -> tuple[float, int]:
        if not dropped:
            return 0.0, 0
        fixed = model.schema.formula.fixed
        terms = replace(fixed, terms=tuple(term for term in fixed.terms if term not in dropped))
        if terms.intercept or terms.terms or model.schema.formula.marginal:
            smaller = _with_terms(design, terms)
            found, columns = refitted(result, smaller), len(replace(model, schema=smaller.schema).coef_names)
        else:
            found, columns = _without_coefficients(result), 0
        gain = (found.deviance - full.deviance) / full.dispersion if by_deviance else 2 * (full.loglik - found.loglik)
        return gain, len(model.coef_names) - columns

    return loss


def _with_terms(design: Design, terms: Terms) -> Design:
    schema = replace(design.schema, formula=replace(design.schema.formula, fixed=terms))
    if design.frame is not None:
        return design_of_frame(schema, design.family, design.frame, design.tally)
    rows = replace(design.rows, layout=schema.layout, basis=schema.layout.plain_basis)
    return replace(design, schema=schema, rows=rows)


def _without_coefficients(result: Result) -> Statistics:
    family, point = result.family, result.estimate.parameters
    if family.deviance_is_relative or family.constrained:
        raise BayesGLMError("Without an intercept, no model is left to test the last term against. Add the intercept.")
    nothing = replace(point, coef=np.zeros_like(point.coef))
    return fit_statistics(result.training("anova"), result.model, nothing, result.statistics.nobs, 0)


def _wald(result: Result) -> Loss:
    """A likelihood ratio rests on the very variance that a robust covariance doubts."""
    model, root, coef = result.model, result.estimate.root, result.estimate.parameters.coef.ravel()
    assert root is not None
    term_of = model.coef_terms

    def loss(dropped: tuple[Term, ...]) -> tuple[float, int]:
        if not len(chosen := np.flatnonzero(np.isin(term_of, [term_name(term) for term in dropped]))):
            return 0.0, 0
        errors = np.linalg.norm(root[chosen], axis=1)
        z, _, rank, _ = np.linalg.lstsq(root[chosen] / errors[:, None], coef[chosen] / errors, rcond=1e-7)
        if rank < len(chosen):
            raise BayesGLMError(
                f"The robust covariance cannot test the {len(chosen):,} coefficients of '{term_name(dropped[0])}' "
                "together: there are too few clusters, or too few rows in some level."
            )
        return float(z @ z), len(chosen)

    return loss
