"""From the priors that a user gives to a complete set, with defaults for the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry, measure, widest
from bayesglm.design.rows import Block
from bayesglm.design.schema import Group, Schema
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.families import Family
from bayesglm.formula.parsing import term_name
from bayesglm.model.baseline import Baseline
from bayesglm.model.default_prior import (
    NU,
    WIDTH,
    default_intercept,
    default_parameter_slopes,
    default_slopes,
    weighted_geometry,
)
from bayesglm.numerics import Array, scaled
from bayesglm.priors.distributions import Distribution, Exponential, Flat, HalfCauchy, HalfStudentT, Normal, Prior
from bayesglm.priors.penalties import ElasticNet, Horseshoe
from bayesglm.priors.resolved import Component, Penalised, PriorSet, Shrinkage


@dataclass(frozen=True)
class PriorChoices:
    """`fit`'s arguments of the same names."""

    prior: Prior | Mapping[str, Prior] | None = None
    intercept_prior: Prior | None = None
    aux_prior: Prior | Mapping[str, Prior] | None = None
    group_prior: Prior | Mapping[str, Prior] | None = None
    dispersion: float | None = None

    def check(self, design: Design) -> None:
        family, schema, phi = design.family, design.schema, self.dispersion
        named = self.prior.items() if isinstance(self.prior, Mapping) else []
        for name, prior in named:
            _require(f"prior['{name}']", prior, "slopes")
        _require("intercept_prior", self.intercept_prior, "real")
        if not isinstance(self.prior, Mapping):
            _require("prior", self.prior, "slopes")
        self._check_aux_prior(family)
        self._check_group_prior(list(dict.fromkeys(_group_key(family, group) for group in schema.groups)))
        problems = {
            "intercept_prior was given, but the formula has no intercept.": self.intercept_prior
            and not schema.layout.intercept,
            f"The {family.name} family's {family.absorbed_in}s stand for the intercept. Remove the 0 or -1.": (
                family.absorbs_intercept and not schema.layout.intercept
            ),
            "A single group_prior is for the main formula, which has no group term. Name the parameter's, as in "
            "group_prior={'sigma|g': ...}.": isinstance(self.group_prior, Prior)
            and schema.groups
            and all(group.predictor for group in schema.groups),
            "group_prior was given, but the formula has no group term such as (1|g).": self.group_prior
            and not schema.groups,
            "dispersion= cannot fix a parameter that has a formula. Leave one of them out.": phi is not None
            and any(own.dispersion for own in family.modelled),
            f"The {family.name} family has no dispersion to fix.": phi is not None and not family.dispersed,
            f"dispersion must be a number above zero, not {phi!r}.": phi is not None
            and not (isinstance(phi, Real) and 0 < float(phi) < np.inf),
            "Give dispersion (known) or aux_prior (estimated), not both.": phi is not None and self.aux_prior,
            "A penalty needs slopes, but the formula has only an intercept.": isinstance(
                self.prior, ElasticNet | Horseshoe
            )
            and schema.layout.names == ["Intercept"],
        }
        for message in (message for message, found in problems.items() if found):
            raise BayesGLMError(message)

    def beside_smooths(self, schema: Schema) -> PriorChoices:
        """One prior for all the slopes leaves a smooth alone, so that its column's units still do not matter."""
        fixed, prior = schema.formula.fixed, self.prior
        if not schema.formula.smooths or not isinstance(prior, Prior):
            return self
        names = [term_name(term) for term in (fixed.terms if isinstance(prior, Flat) else fixed.reported)]
        names += [smooth.name for smooth in fixed.smooths if smooth.monotone and isinstance(prior, Distribution)]
        if fixed.smooths and not names and not isinstance(prior, Flat):
            raise BayesGLMError(
                f"prior={prior} is for slopes, and this formula has only '{fixed.smooths[0].name}', which has a prior "
                f"of its own. To choose that, name it, as in prior={{'{fixed.smooths[0].name}': HalfNormal(1)}}."
            )
        return replace(self, prior=dict.fromkeys(names, prior))

    def _check_aux_prior(self, family: Family) -> None:
        constants, modelled = [own.name for own in family.aux_parameters], [own.name for own in family.modelled]
        if not isinstance(self.aux_prior, Mapping):
            _require("aux_prior", self.aux_prior, "positive")
            if self.aux_prior and not constants and not modelled:
                raise BayesGLMError(f"aux_prior was given, but the {family.name} family has no parameter of its own.")
        for name, prior in self.for_aux(family).items():
            _require(f"aux_prior['{name}']", prior, "positive")
            if name in modelled:
                raise BayesGLMError(
                    f"aux_prior is for a constant, but {name} has a formula. Give its coefficients priors, as in "
                    f"prior={{'{name}|Intercept': Normal(0, 1)}}."
                )
            if name not in constants:
                has = f"It has {listing(dict.fromkeys(constants))}." if constants else "It has none to estimate."
                raise BayesGLMError(
                    f"aux_prior names '{name}', which is not a parameter of the {family.name} family. {has}"
                )

    def for_aux(self, family: Family) -> dict[str, Any]:
        """The priors given for the family's constants. A single one is for its first parameter."""
        if isinstance(self.aux_prior, Mapping):
            return dict(self.aux_prior)
        return {family.without_formulas.parameters[0].name: self.aux_prior} if self.aux_prior else {}

    def for_formula(self, family: Family, parameter: str | None) -> Any:
        """`prior`, for one parameter's formula or else the main one."""
        if not isinstance(self.prior, Mapping):
            return {} if parameter else self.prior
        names, found = [own.name for own in family.modelled], dict[str, Prior]()
        for key, prior in self.prior.items():
            owner, _, rest = str(key).partition("|")
            if rest and owner.strip() in names:
                found |= {rest.strip(): prior} if owner.strip() == parameter else {}
            elif parameter is None:
                found[key] = prior
        return found

    def _check_group_prior(self, factors: list[str]) -> None:
        given = {"group_prior": self.group_prior}
        if isinstance(self.group_prior, Mapping):
            given = {f"group_prior['{name}']": prior for name, prior in self.group_prior.items()}
            for name in self.group_prior:
                if factors and plainly(name) not in map(plainly, factors):
                    raise BayesGLMError(
                        f"group_prior names '{name}', which is not a grouping factor of the model. "
                        f"{suggestion(name, factors)}"
                    )
        for role, prior in given.items():
            _require(role, prior, "positive")
            if isinstance(prior, Flat):
                raise BayesGLMError(f"{role} cannot be Flat(): the posterior may then be improper.")

    def for_group(self, factor: str) -> Any:
        """The prior given for a grouping factor's sds, if any."""
        if not isinstance(self.group_prior, Mapping):
            return None if "|" in factor else self.group_prior
        return next((prior for name, prior in self.group_prior.items() if plainly(name) == plainly(factor)), None)


def _group_key(family: Family, group: Group) -> str:
    return f"{family.modelled[group.predictor - 1].name}|{group.name}" if group.predictor else group.name


def _require(role: str, prior: Any, sign: str) -> None:
    if isinstance(prior, type) and issubclass(prior, Prior):
        raise BayesGLMError(f"{role} is the class {prior.__name__}. Call it, as in {prior.__name__}().")
    if prior is None or (sign == "slopes" and isinstance(prior, ElasticNet | Horseshoe)):
        return
    if not isinstance(prior, Distribution) or (sign == "positive" and not prior.positive):
        choices = "Normal, StudentT, Laplace, HalfNormal, Uniform"
        if sign == "positive":
            choices = "Exponential, HalfNormal, HalfCauchy, HalfStudentT, Gamma, LogNormal"
        note = " A penalty is for slopes." if isinstance(prior, ElasticNet | Horseshoe) else ""
        if isinstance(prior, Distribution):
            note = " It must cover every value above zero and no other, as Normal(5, 2, lower=0) does."
        raise BayesGLMError(f"{role} must be a {choices} or Flat object, such as bayesglm.Flat(), not {prior!r}.{note}")


def column_moments(design: Design) -> tuple[Array, Array]:
    """The mean and population sd of each of the formula's columns. A constant column's sd is given as 1."""
    basis = design.rows.basis
    assert basis.triangle is None

    def moments(block: Block) -> tuple[float, Array, Array]:
        counts = scaled(np.ones(len(block)), block.observed.frequency)
        return float(counts.sum()), block.X.transpose_times(counts), block.X.column_squares(block.observed.frequency)

    total, sums, squares = design.rows.sum(moments)
    return basis.to_columns(sums / total), standard_deviations(total, sums, squares)[np.argsort(basis.order)]


def standard_deviations(total: float, sums: Array, squares: Array) -> Array:
    variance = squares / total - (sums / total) ** 2
    return np.sqrt(np.where(variance > 1e-13 * squares / total, variance, 1.0))


def resolve_priors(choices: PriorChoices, design: Design, geometry: Geometry | None, baseline: Baseline) -> PriorSet:
    """A penalty needs no `geometry`, and so works with any number of columns."""
    family, first, prior = design.family, int(design.schema.layout.intercept), choices.prior
    shrinks = isinstance(prior, ElasticNet | Horseshoe)
    penalised = isinstance(prior, ElasticNet) and prior.lam is not None
    all_classes = shrinks and len(family.predictor_names) > 0
    given = choices.for_aux(family)
    if choices.dispersion is None and any(
        p.dispersion and p.name not in given for p in family.without_formulas.parameters
    ):
        _require_spread(
            design, baseline.root_dispersion, "dispersion= or aux_prior=" if family.dispersed else "aux_prior="
        )
    if shrinks:
        _require_spread(design, baseline.unit, "a prior such as Normal(0, 1) for the slopes")
    if first and choices.intercept_prior is None:
        _require_spread(design, baseline.unit, "intercept_prior=")
    if isinstance(prior, ElasticNet | Horseshoe):
        means, deviations = column_moments(design)
        spread = deviations[first:] if getattr(prior, "standardize", True) else np.ones(len(means) - first)
        spread = np.tile(spread, len(baseline.intercept) + all_classes)
        shared = Penalised(prior, baseline.total, spread) if penalised else _learned(prior, design, baseline, spread)  # type: ignore
        slopes = [Component(np.arange(len(spread)), shared, "slopes")]
    else:
        assert geometry is not None
        weighted = weighted_geometry(design, geometry)
        # The default intercept is centred on the response's weighted mean, which lies at the columns' weighted means.
        placed = geometry if choices.intercept_prior else weighted
        means = design.rows.basis.to_columns(placed.sums / placed.total)
        slopes = _slope_components(
            replace(choices, prior=choices.for_formula(family, None)), design, weighted, baseline
        )
        slopes = _with_penalties(slopes, design, geometry, baseline)
    intercept = choices.intercept_prior or (Flat() if penalised or not first else default_intercept(baseline))
    groups = _group_priors(choices, design, baseline)
    scaled_default = Exponential(1 / (baseline.root_dispersion or 1))
    aux = {own.name: given.get(own.name) or own.prior or scaled_default for own in family.aux_parameters}
    return PriorSet(
        slopes=tuple(slopes),
        intercept=intercept if first else None,  # type: ignore[arg-type]
        means=means[first:],
        aux=aux if choices.dispersion is None else {},
        aux_given=tuple(given),
        parts=_parameter_priors(choices, design, baseline),
        dispersion=None if choices.dispersion is None else float(choices.dispersion),
        by_term=isinstance(prior, Mapping),
        all_classes=all_classes,
        groups=tuple(sds for sds, _ in groups),
        group_origins=tuple(origin for _, origin in groups),
    )


def _with_penalties(parts: list[Component], design: Design, geometry: Geometry, baseline: Baseline) -> list[Component]:
    """The terms that were given one penalty object become one component, and so share its scale."""
    given = {id(part.prior): part.prior for part in parts if isinstance(part.prior, ElasticNet | Horseshoe)}
    if not given:
        return parts
    _require_spread(design, baseline.unit, "a prior such as Normal(0, 1) for the slopes")
    found, deviations = [part for part in parts if id(part.prior) not in given], _deviations(design, geometry)
    for prior in given.values():
        own = [part for part in parts if part.prior is prior]
        places = np.sort(np.concatenate([part.places for part in own]))
        spread = deviations[places % len(deviations)] if getattr(prior, "standardize", True) else np.ones(len(places))
        fixed = isinstance(prior, ElasticNet) and prior.lam is not None
        resolved = Penalised(prior, baseline.total, spread) if fixed else _learned(prior, design, baseline, spread)  # type: ignore[arg-type]
        found.append(Component(places, resolved, ", ".join(part.label for part in own)))
    if len(learned := [part.label for part in found if isinstance(part.prior, Shrinkage)]) > 1:
        raise BayesGLMError(
            f"A fit learns one penalty's scale, but {listing(learned)} were given different objects. Give them the "
            "same one, as in dict.fromkeys(terms, Ridge()), or give the others their lam. A factor can have its own "
            "learned scale as a group term, (1|g)."
        )
    return found


def _deviations(design: Design, geometry: Geometry) -> Array:
    """Of the slopes' columns, about their means."""
    columns = design.rows.basis.from_coef(np.eye(len(geometry.sums)))[int(design.schema.layout.intercept) :]
    if design.schema.layout.intercept:  # without its shift, which would cost digits
        columns[:, 0] = 0
    return standard_deviations(geometry.total, columns @ geometry.sums, (columns @ geometry.gram * columns).sum(axis=1))


def _parameter_priors(choices: PriorChoices, design: Design, baseline: Baseline) -> dict[str, PriorSet]:
    found = {}
    for own, centre, part in zip(design.family.modelled, baseline.centres, design.parts.values(), strict=True):
        geometry, given = measure(part.rows), choices.for_formula(design.family, own.name)
        for name in (name for name, prior in given.items() if isinstance(prior, ElasticNet | Horseshoe)):
            raise BayesGLMError(f"prior['{own.name}|{name}'] is a penalty, which only the main formula's slopes take.")
        first, intercept = int(part.schema.layout.intercept), None
        if first:
            intercept = given.pop("Intercept", Normal(centre, own.width))
        typical = replace(baseline, intercept=np.array([centre]), unit=own.width / WIDTH)
        weighted = weighted_geometry(part, geometry)
        # The likelihood is bounded in a chance, so a t's tails are safe there.
        default = default_slopes if own.is_chance else default_parameter_slopes
        slopes = _slope_components(PriorChoices(given), part, weighted, typical, default, f"{own.name}|")
        means = part.rows.basis.to_columns(geometry.sums / geometry.total)
        found[own.name] = PriorSet(tuple(slopes), intercept, means[first:])
    return found


def _require_spread(design: Design, spread: float, remedy: str) -> None:
    if not spread:
        raise BayesGLMError(
            f"The response '{design.schema.response}' is constant in the rows used, so it gives the default priors "
            f"no scale. If that is as it should be, give {remedy}."
        )


def _slope_components(
    choices: PriorChoices,
    design: Design,
    geometry: Geometry,
    baseline: Baseline,
    default: Callable[..., Prior] = default_slopes,
    prefix: str = "",
) -> list[Component]:
    prior: Any = choices.prior
    layout, predictors = design.schema.layout, design.family.predictor_names
    first = int(layout.intercept)
    names, terms = np.array(layout.names[first:], object), np.array(layout.terms[first:], object)
    if predictors:
        full = np.array([f"{level}|{name}" for level in predictors for name in names], object)
        spellings = [np.tile(terms, len(predictors)), np.tile(names, len(predictors)), full]
    else:
        spellings = [terms, names]
    given = dict(prior) if isinstance(prior, Mapping) else {}
    owners = np.full(len(spellings[0]), "slopes" if isinstance(prior, Prior) else "", object)
    for spelling in spellings:  # the most specific name wins
        for name in given:
            owners[np.array([plainly(known) == plainly(name) for known in spelling], bool)] = name
    known = list(dict.fromkeys(np.concatenate(spellings)))
    for name in (name for name in given if plainly(name) not in map(plainly, known)):
        advice = (
            "Use intercept_prior."
            if prefix + str(name) == "Intercept"
            else suggestion(f"{prefix}{name}", [prefix + each for each in known])
        )
        raise BayesGLMError(f"prior names '{prefix}{name}', which is not a term or coefficient of the model. {advice}")
    components = [
        Component(np.flatnonzero(owners == name), given.get(name, prior), name)
        for name in dict.fromkeys(owners)
        if name
    ]
    if any(isinstance(component.prior, Flat) for component in components) and geometry.defect:
        geometry.require_full_rank()
    if (rest := np.flatnonzero(owners == "")).size:
        _require_spread(design, baseline.unit, "prior=")
        unknown_noise = design.family.dispersed and choices.dispersion is None and not choices.aux_prior
        if unknown_noise and len(layout.names) >= baseline.total and not geometry.defect:
            raise BayesGLMError(
                f"{widest(design)} With as many columns as there are rows, nothing is left to estimate the noise from. "
                "Give dispersion=, or use fewer terms, or Ridge(), Lasso() or Horseshoe()."
            )
        if any(isinstance(each, ElasticNet | Horseshoe) for each in given.values()):
            default = partial(default, beside_penalty=True)
        components.append(Component(rest, default(design, geometry, baseline, rest), "others" if given else "slopes"))
    return components


def plainly(name: Any) -> str:
    return str(name).replace(" ", "").replace("`", "").replace("^", "**")


def _learned(prior: ElasticNet | Horseshoe, design: Design, baseline: Baseline, spread: Array) -> Shrinkage:
    if isinstance(prior, ElasticNet) and 0 < prior.l1_ratio < 1:
        raise BayesGLMError("MCMC learns the scale of Ridge() and Lasso(), but ElasticNet needs its lam. See path().")
    # With a dispersion the scale follows √φ, so `unit` converts the noise's size to the predictor's.
    unit = baseline.unit / (baseline.root_dispersion if design.family.dispersed else 1.0)
    if isinstance(prior, ElasticNet):
        # The predictor's whole spread is put on the scale of the noise, which it may exceed by any factor; or else
        # on the default prior's, with a light tail, since separated classes would leave a heavy one unchecked.
        share = np.sqrt(len(baseline.intercept) / len(spread))
        hyperprior = HalfCauchy(share) if design.family.dispersed else Exponential(1 / (WIDTH * share))
        return Shrinkage(prior, spread, hyperprior, unit, np.inf)
    expected = prior.expected_nonzero or max(len(spread) / 10, 1.0)
    odds = expected / max(len(spread) - expected, 1.0)
    noise = 2.0 if design.family.support in ("binary", "classes") else 1.0
    return Shrinkage(
        prior, spread, HalfCauchy(noise * odds / np.sqrt(baseline.total)), unit, prior.slab * baseline.unit
    )


def _group_priors(
    choices: PriorChoices, design: Design, baseline: Baseline
) -> list[tuple[tuple[Distribution, ...], Array]]:
    """For each term, its sds' priors and the values of its columns at which the intercept has its own."""
    if not design.schema.groups:
        return []
    # Where the predictor has the response's units, groups can only account for a part of the response's own sd.
    typical, found = baseline.unit if design.family.link.unitless else baseline.unit / 2, []
    sample = design.rows.without_predictors().sample(2**16)
    for group, members in zip(design.schema.groups, sample.groups, strict=True):
        columns, frequency = members.columns, sample.observed.frequency
        mean = np.average(columns, axis=1, weights=frequency)
        deviation = np.sqrt(np.average((columns - mean[:, None]) ** 2, axis=1, weights=frequency))
        size = np.where(group.layout.discrete, np.abs(columns).max(axis=1), deviation)
        scale = (1.0 if group.predictor else typical) / np.where(size > 0, size, np.maximum(np.abs(mean), 1))
        given, origin = choices.for_group(_group_key(design.family, group)), np.zeros(len(mean))
        if given is None:
            _require_spread(design, baseline.unit, "group_prior=")
        # The intercept is the effect at zero, which may lie far outside the data, as with calendar years.
        nearest = np.clip(0, columns.min(axis=1), columns.max(axis=1))
        if given is None and group.layout.intercept and group.correlated:
            origin[1:] = nearest[1:]
        elif group.layout.intercept:
            scale[0] = np.linalg.norm(nearest * scale)
        sds = tuple(given or HalfStudentT(NU, value) for value in np.tile(scale, len(baseline.intercept)))
        found.append((sds, origin))
    return found
