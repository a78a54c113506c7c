"""The printed form of a fit."""

import numpy as np
import pandas as pd

from bayesglm.design.learning import Tally
from bayesglm.design.schema import Schema
from bayesglm.errors import listing
from bayesglm.families import Family
from bayesglm.inference.conflict import conflict_warnings
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.priors.resolved import Penalised, Smoothed
from bayesglm.results.page import Page, number
from bayesglm.results.result import Result
from bayesglm.results.smooths import smooth_notes, smooth_table
from bayesglm.results.tables import correlation_at_limit

METHODS = {"mcmc": "posterior", "map": "posterior mode (MAP)", "mle": "maximum likelihood"}
LONGEST_FORMULA = 300


def opening_facts(schema: Schema, family: Family, tally: Tally) -> dict[str, str]:
    formula = schema.formula.text
    facts = {
        "Formula": formula if len(formula) < LONGEST_FORMULA else f"{formula[:LONGEST_FORMULA]} …",
        "Rows": _rows(tally),
    }
    if family.censored_rows:
        reach = "" if family.follow_up is None else f"; the follow-up ends at {family.follow_up:g}"
        facts["Censored"] = f"{family.censored_rows:,} rows{reach}"
    facts |= family.facts
    if family.support == "binary" and family.levels != (0, 1):
        facts["Success"] = str(schema.outcomes(family)[1])
    elif family.levels and family.support == "classes":
        first = "in order" if family.ordered else "the first is the reference"
        facts["Classes"] = f"{listing(family.levels, 12)} ({first})"
    if groups := schema.groups[: len(schema.formula.groups)]:
        facts["Groups"] = ", ".join({f"{group.name} ({len(group.levels):,} levels)": 0 for group in groups})
    if (timeline := schema.timeline) and (term := schema.formula.serial):
        several = f", in each of {len(timeline.series):,} levels of {term.by.name}" if term.by else ""
        what = "a latent AR(1) series" if timeline.latent else "AR(1) errors"
        facts["Series"] = f"{what}{several}; rho is for {timeline.in_words(timeline.unit, term.time.name)}"
    return facts


def describe(result: Result, summary: pd.DataFrame) -> Page:
    model, estimate, family = result.model, result.estimate, result.family
    facts = opening_facts(model.schema, family, result.tally)
    if pooling := estimate.pooling:
        counts = ", ".join(f"{name}: {count:,}" for name, count in pooling.imputed.items())
        facts["Imputed"] = f"{pooling.tables} times ({counts})" if counts else f"elsewhere, in {pooling.tables} tables"
    facts |= _priors(model, estimate)
    facts |= _algorithm(model, estimate)
    of_groups = np.arange(len(summary) - len(model.smooth_sds)) >= len(summary) - model.variance_scalars
    summary = summary.iloc[: len(of_groups)].drop(columns=["median", "ess_tail"], errors="ignore")
    tables = {"": summary[~of_groups]}
    if model.penalty and model.penalty.penalty.l1_ratio and estimate.method == "map":
        slopes = [name for name in model.reported_slopes if name in summary.index]
        selected = [name for name, value in summary["estimate"][slopes].items() if value]
        facts["Selected"] = f"{len(selected):,} of {len(slopes):,}" + (f": {listing(selected, 30)}" if selected else "")
        tables[""] = summary[(summary["estimate"] != 0) & ~of_groups]
    settings = "".join(f" ({name} {value})" for name, value in family.settings.items() if not family.facts)
    title = f"{family.name.replace('_', ' ').capitalize()}{settings} GLM, {family.link.name} link"
    title += "".join(f", {own.link.name} link for {own.name}" for own in family.modelled)
    title += f": {'restricted ' * estimate.restricted}{METHODS[estimate.method]}"
    if of_groups.any():
        tables["Variation between groups"] = summary[of_groups].dropna(axis=1, how="all")
    notes = (
        _notes(model, estimate)
        + _series_notes(model, estimate)
        + _boundary_notes(model, estimate)
        + _pooling_notes(estimate)
    )
    if model.curves:
        smooths = smooth_table(result)
        notes += smooth_notes(result, smooths)
        if len(smooths := smooths[[not curve.term.monotone for curve in model.curves]]):
            tables["Smooths, by their effective degrees of freedom"] = smooths
    return Page(title, facts, tables, notes, [*estimate.cautions, *conflict_warnings(model)])


def _rows(tally: Tally) -> str:
    text = f"{tally.used:,}"
    if tally.incomplete:
        counts = ", ".join(f"{name}: {count:,}" for name, count in list(tally.missing.items())[:6])
        text += f"; {tally.incomplete:,} dropped for missing values ({counts}{', …' * (len(tally.missing) > 6)})"
    if empty := tally.given - tally.used - tally.incomplete:
        text += f"; {empty:,} dropped for having no weight or no trials"
    return text


def _priors(model: Model, estimate: Estimate) -> dict[str, str]:
    priors, lines = model.priors, []
    source = "a plug-in estimate from the penalised fit" if priors and priors.plug_in else "given"
    fixed = {} if model.dispersion is None else {"Dispersion": f"φ = {number(model.dispersion)}, held fixed ({source})"}
    if priors is None:
        return fixed
    for part in (part for part in priors.slopes if not isinstance(part.prior, Smoothed)):
        phi = model.dispersion if model.family.dispersed else 1.0
        if isinstance(part.prior, Penalised):
            lines.append(f"{part.label} ~ " * priors.by_term + part.prior.describe(phi))
        else:
            lines.append(f"{part.label} ~ {part.prior}")
    if priors.intercept is not None:
        centre = f"{'minus ' * model.family.ordered}the mean {model.family.absorbed_in}"
        centre = centre if model.family.absorbs_intercept else "intercept"
        lines.append(f"{centre}{" at the predictors' means" * bool(model.slope_names)} ~ {priors.intercept}")
    for name, own_priors in priors.parts.items():
        plain = [part for part in own_priors.slopes if not isinstance(part.prior, Smoothed)]
        lines += [f"{name}|{part.label.removeprefix(f'{name}|')} ~ {part.prior}" for part in plain]
        if own_priors.intercept is not None:
            lines.append(
                f"{name}|intercept{" at the predictors' means" * bool(own_priors.slopes)} ~ {own_priors.intercept}"
            )
    for own in model.family.parameters:
        if own.name in priors.aux and not np.isnan(estimate.parameters.aux).any():
            lines.append(f"{own.prior_label(default=own.name not in priors.aux_given)} ~ {priors.aux[own.name]}")
    for term, (group, sds) in enumerate(zip(model.schema.groups, priors.groups, strict=True)):
        places = [" at the edge of the data" * bool(row.any()) for row in np.triu(priors.from_origin(term), 1)]
        named = zip(model.effect_names(group), places, sds, strict=True)
        lines += [f"sd({name}|{group.name}){place} ~ {prior}" for name, place, prior in named]
        lines += [f"correlations within {group.name} ~ LKJ(1)"] * bool(model.pair_names(group))
    if (timeline := model.schema.timeline) and (serial := model.schema.formula.serial):
        over = f" over {timeline.in_words(timeline.step, serial.time.name)}" * (timeline.step != timeline.unit)
        lines.append(f"{'correlation' if over else 'rho'}{over} ~ Uniform({-timeline.signed:d}, 1)")
    lines += [f"{name} ~ {prior}" for name, prior in priors.smooth_sds.items()]
    if priors.widened:
        lines.append(f"widened from the default to suit the data: {', '.join(priors.widened)}")
    return {"Priors": "\n".join(lines)} | fixed


def _algorithm(model: Model, estimate: Estimate) -> dict[str, str]:
    if (checks := estimate.convergence) is not None:
        chains = estimate.chains
        size = f"{chains} chain{'s' * (chains > 1)} of {len(estimate.parameters) // chains:,} draws"
        least = min(checks.ess_bulk.min(), checks.ess_tail.min())
        verdict = "NOT CONVERGED" if estimate.cautions else "converged"
        return {
            "Sampler": f"{estimate.algorithm}, {size}",
            "Checks": f"{verdict}: R-hat at most {checks.r_hat.max():.3f}, at least {least:,.0f} effective draws"
            + ", within each table" * bool(estimate.pooling),
        }
    found = estimate.statistics
    assert found is not None
    fit = f"deviance {number(found.deviance, 6)} on {found.residual_dof:,.1f} degrees of freedom".replace(
        ".0 deg", " deg"
    )
    if estimate.parameters.groups or model.smooth_sds or estimate.restricted:
        kind = "restricted" if estimate.restricted else "marginal"
        fit = f"{kind} log likelihood {number(found.loglik, 6)}, AIC {number(found.aic, 6)}"
    elif estimate.method == "mle":
        fit += f", log likelihood {number(found.loglik, 6)}, AIC {number(found.aic, 6)}"
    return {"Optimiser": estimate.algorithm, "Fit": fit + " (averages over the tables)" * bool(estimate.pooling)}


def _notes(model: Model, estimate: Estimate) -> list[str]:
    if estimate.method == "mcmc":
        return ["lower and upper are the ends of 95% equal-tailed credible intervals."]
    if estimate.method == "mle":
        robust = f" Standard errors are robust ({estimate.covariance})." if estimate.covariance else ""
        freedom = " t has Satterthwaite's degrees of freedom." if estimate.growth is not None else ""
        return [f"lower and upper are the ends of 95% Wald confidence intervals.{robust}{freedom}"]
    if np.isnan(estimate.parameters.aux).any():
        return ["Too few degrees of freedom are left to estimate φ, so there are no intervals. Give dispersion=."]
    if estimate.root is None:
        return ["The model is too wide for standard errors."]
    selection = ", and take the selection as known" if model.penalty and model.penalty.penalty.l1_ratio else ""
    return [f"se and the 95% intervals are a normal approximation at the mode{selection}. method='mcmc' is exact."]


def _series_notes(model: Model, estimate: Estimate) -> list[str]:
    if not (timeline := model.schema.timeline) or not (term := model.schema.formula.serial):
        return []
    correlation, notes = float(timeline.correlation(estimate.parameters.hyper["serial"]).mean()), []
    if timeline.step != timeline.unit:
        step = timeline.in_words(timeline.step, term.time.name)
        notes.append(f"Over the data's usual step, {step}, the correlation is {correlation:.3f}.")
    if correlation_at_limit(model, estimate):
        walk = " The series wanders like a random walk, so its level is unknown." * (correlation > 0.5)
        notes.append(f"The correlation is estimated at its limit, and has no standard error.{walk}")
    if not timeline.signed:
        notes.append("The times are unevenly spaced, so the correlation cannot be negative.")
    return notes


def _pooling_notes(estimate: Estimate) -> list[str]:
    if (pooling := estimate.pooling) is None:
        return []
    how = "The tables' draws are pooled." if estimate.method == "mcmc" else "The tables are pooled by Rubin's rules."
    note = f"{how} fmi is the share of each variance that is owed to missing information."
    # An estimate's Monte Carlo error is √(fmi / tables) of its standard error.
    if (wanted := int(np.ceil(10 * pooling.missing_information.max())) * 10) > 2 * pooling.tables:
        remedy = f"imputations={wanted}" if pooling.imputed else f"{wanted} tables"
        note += f" With so much missing, {remedy} would steady the estimates to a tenth of their uncertainty."
    return [note]


def _boundary_notes(model: Model, estimate: Estimate) -> list[str]:
    notes = [
        f"The mode of {listing(estimate.on_bounds)} lies on a bound of its prior. It has no standard error there, and "
        "the others' take it as fixed."
    ] * bool(estimate.on_bounds)
    for group, values in zip(model.schema.groups, estimate.parameters.groups, strict=True):
        names, sds = np.array(model.effect_names(group)), values.sd[0]
        if estimate.method != "mcmc" and not sds.all():
            notes.append(
                f"The sd of {listing(names[sds == 0])} between levels of '{group.name}' is estimated as exactly zero: "
                "they differ by no more than chance would give. method='mcmc' says how large it could be."
            )
        elif estimate.method != "mcmc" and (values.cholesky[0].diagonal() < 1e-12 * sds).any():
            notes.append(
                f"The effects of '{group.name}' are estimated as perfectly correlated (a singular covariance), so the "
                "data cannot tell them apart. method='mcmc' says how strong the correlation could be."
            )
    return notes
