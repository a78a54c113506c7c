"""A call of `fit` as data: recovered from a fit, amended, tried against the rows, and written out as Python."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm import families
from bayesglm.data.table import Frame
from bayesglm.design.design import Design, Scope, build_design
from bayesglm.design.geometry import with_whitened_parameters
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.formula.parsing import parse_formula
from bayesglm.formula.tokens import TOKEN
from bayesglm.inference.optimize.mode import maximum_likelihood
from bayesglm.inference.problem import Problem
from bayesglm.model.identification import require_identified
from bayesglm.model.model import Model
from bayesglm.model.resolution import PriorChoices, plainly
from bayesglm.priors import ElasticNet, Horseshoe, Prior
from bayesglm.priors.distributions import Distribution
from bayesglm.priors.resolved import Penalised, PriorSet, Shrinkage, Smoothed
from bayesglm.results.result import Result

MAX_MAXIMISED = 300
"""Coefficients, beyond which a trial would cost too much."""

type Summands = tuple[tuple[str, str], ...]
"""Each with its sign, in the user's own spelling."""


class Name(str):
    """Python to be written as it stands, such as a variable for what a fit does not keep."""


@dataclass(frozen=True)
class Call:
    response: str
    sides: dict[str, Summands]
    """By parameter. The main formula's is under the empty name."""
    family: Family
    method: str
    choices: PriorChoices
    covariance: str | None
    kept: dict[str, Any]
    """The arguments that no remedy changes."""
    data: str = "data"

    @staticmethod
    def of(result: Result) -> Call:
        model, estimate, schema, frame = result.model, result.estimate, result.model.schema, _frame(result)
        formulas = [split_text(text, "~") for _, text in split_text(schema.formula.text, ";")]
        sides = {left * bool(k): split_text(right, "+-") for k, ((_, left), (_, right)) in enumerate(formulas)}
        kept: dict[str, Any] = {
            role: getattr(schema, role) or Name(role)
            for role in ("weights", "frequency")
            if getattr(frame, role) is not None
        }
        kept |= {"missing": "impute"} if estimate.pooling and estimate.pooling.imputed else {}
        kept |= {"functions": Name("functions")} if schema.functions else {}
        covariance = estimate.covariance
        if estimate.clusters:
            named = re.fullmatch(r"clustered by '(.*)',[^']*", covariance or "", re.DOTALL)
            covariance = Name(f"Clustered({source(named[1]) if named else 'clusters'})")
        known = None if model.priors and model.priors.plug_in else model.dispersion
        method, family = "reml" if estimate.restricted else estimate.method, model.family.unlimited
        call = Call(formulas[0][0][1], sides, family, method, PriorChoices(dispersion=known), covariance, kept)
        # Constants come only from the caller's variables, which are read when there is no table.
        call = replace(call, data="") if schema.constants else call
        if family.settings and families.is_built_in(family):
            plain = replace(call, family=families.get(family.name, family.link.name))
            with suppress(BayesGLMError):  # the name alone may not do
                call = plain if plain.design(result, frame).family.unlimited.settings == family.settings else call
        return replace(call, choices=_given_priors(call, result)) if model.priors else call

    @property
    def formula(self) -> str:
        return "; ".join(
            f"{name or self.response} ~ {' '.join(f'{sign} {text}' for sign, text in side).removeprefix('+ ').strip()}"
            for name, side in self.sides.items()
        )

    @property
    def arguments(self) -> dict[str, Any]:
        family = self.family
        named: str = family.name if families.is_built_in(family) else Name("family")
        if family.settings and families.is_built_in(family):
            settings = ", ".join(f"{name}={source(value)}" for name, value in family.settings.items())
            named = Name(f"families.{type(family).__name__}({settings})")
        every = {
            "family": None if named == "gaussian" else named,
            "link": None if family.link == family.links[0] else family.link.name,
            "method": None if self.method == "mcmc" else self.method,
            **{field.name: getattr(self.choices, field.name) or None for field in fields(self.choices)},
            "covariance": self.covariance,
            **self.kept,
        }
        return {name: value for name, value in every.items() if value is not None}

    @property
    def text(self) -> str:
        words = [f"{name}={source(value)}" for name, value in self.arguments.items()]
        return f"fit({', '.join(filter(None, [source(self.formula), self.data, *words]))})"

    def has(self, test: Callable[[str], bool], parameter: str = "") -> bool:
        return any(sign != "-" and test(text) for sign, text in self.sides.get(parameter, ()))

    def with_term(self, term: str | None, instead_of: Callable[[str], bool] | None = None, parameter: str = "") -> Call:
        """In the place of the first of the summands that it replaces, whose priors go with them."""
        side = self.sides.get(parameter, ())
        gone = [k for k, (sign, text) in enumerate(side) if sign != "-" and instead_of and instead_of(text)]
        rest = [each for k, each in enumerate(side) if k not in gone]
        if term:
            rest.insert(gone[0] if gone else len(rest), ("+", term))
        prior, owner = self.choices.prior, f"{parameter}|" * bool(parameter)
        if isinstance(prior, Mapping):
            lost = {plainly(owner + side[k][1]) for k in gone}
            prior = {key: each for key, each in prior.items() if not lost & {plainly(key), plainly(key).split("[")[0]}}
        return replace(self, sides=self.sides | {parameter: tuple(rest)}).with_priors(prior=prior or None)

    def with_priors(self, **changes: Any) -> Call:
        return replace(self, choices=replace(self.choices, **changes))

    def with_family(self, name: str) -> Call:
        """It keeps the link, the parameters' formulas and the priors that still mean what they did."""
        old, new = self.family, families.get(name)
        links = [link.name for link in new.links]
        same_range = (old.support == "real") == (new.support == "real")
        if old.link.name in links and same_range and not new.with_link(old.link.name).constrained:
            new = new.with_link(old.link.name)
        elif new.constrained and "log" in links:
            new = new.with_link("log")
        shared = {own.name for own in old.parameters} & {own.name for own in new.parameters} if same_range else set()
        sides = {key: side for key, side in self.sides.items() if not key or key in shared}
        lost = tuple(f"{key}|" for key in self.sides.keys() - sides.keys())

        def remaining(given: Any) -> Any:
            return (
                {k: v for k, v in given.items() if not k.startswith(lost)} or None if isinstance(given, dict) else given
            )

        given = self.choices
        if new.link != old.link or old.absorbs_intercept:
            given = PriorChoices(given.prior if isinstance(given.prior, ElasticNet | Horseshoe) else None)
        aux = {key: prior for key, prior in given.for_aux(old).items() if key in shared}
        choices = PriorChoices(remaining(given.prior), given.intercept_prior, aux or None, remaining(given.group_prior))
        return replace(self, family=new, sides=sides, choices=choices)

    def settled(self, result: Result) -> Call:
        """Without the options that its formulas now rule out."""
        schema, call = result.model.schema, self
        formula = parse_formula(self.formula, [*schema.kinds, *schema.formula.removed], schema.functions)
        if modelled := [own for own in self.family.parameters if own.name in self.sides]:
            aux = {k: v for k, v in self.choices.for_aux(self.family).items() if k not in self.sides}
            phi = None if any(own.dispersion for own in modelled) else self.choices.dispersion
            call = call.with_priors(aux_prior=aux or None, dispersion=phi)
            call = replace(call, method="mle") if call.method == "reml" and formula.groups else call
        if formula.serial:  # where an incomplete row is a gap
            call = replace(call, kept={name: value for name, value in call.kept.items() if name != "missing"})
        prior = self.choices.prior
        if call.method == "map" and (formula.marginal or isinstance(prior, Mapping)):
            each = prior.values() if isinstance(prior, Mapping) else [prior]
            call = replace(call, method="mcmc") if any(map(_is_learned, each)) else call
        return replace(call, covariance=None) if formula.marginal or call.method != "mle" else call

    def design(self, result: Result, frame: Frame, more: Mapping[str, Any] | None = None) -> Design:
        """On these rows, with `more` columns."""
        schema = result.model.schema
        table = frame.to_pandas().reset_index(drop=True)
        table = table.assign(**(dict.fromkeys(set(schema.formula.removed) - set(table), 0.0) | dict(more or {})))
        data: pd.DataFrame | Scope = table
        if schema.constants:
            data = Scope({**schema.constants, **{name: table[name] for name in table}})
        found = build_design(self.formula, data, self.family, frame.weights, frame.frequency, schema.functions)
        return with_whitened_parameters(found)

    def problem(self, result: Result, frame: Frame, more: Mapping[str, Any] | None = None) -> Problem:
        return Problem.of(self.design(result, frame, more), self.choices, with_priors=self.method in ("mcmc", "map"))

    def is_accepted(self, result: Result, frame: Frame, more: Mapping[str, Any] | None = None) -> bool:
        """Whether the model can be built, has no column that the others determine, and has any MLE that it asks for."""
        try:
            problem = self.problem(result, frame, more)
            if problem.known_geometry is not None:
                problem.geometry.require_full_rank()
            if problem.design.schema.groups:
                require_identified(problem.model, problem.design.rows.whole())
            if problem.model.priors is None and len(problem.start) <= MAX_MAXIMISED:
                maximum_likelihood(problem.unpenalised if problem.model.curves else problem)
        except BayesGLMError:
            return False
        return True


def source(value: Any) -> str:
    """Python on one line, with every digit."""
    if isinstance(value, Name):
        return str(value)
    if isinstance(value, str):
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in json.dumps(value, ensure_ascii=False))
    if isinstance(value, Mapping):
        # Terms share a learned scale only if they are given one object.
        shared = [key for key, prior in value.items() if _is_learned(prior)]
        pairs = [f"{source(key)}: {source(prior)}" for key, prior in value.items() if key not in shared]
        together = [f"dict.fromkeys({source(shared)}, {source(value[shared[0]])})"] if shared else []
        return " | ".join([f"{{{', '.join(pairs)}}}"] * bool(pairs) + together)
    if isinstance(value, list):
        return f"[{', '.join(map(source, value))}]"
    if isinstance(value, Prior):
        return re.sub(r"(\w+=)?-?\d[\d.e+-]*", lambda found: _in_full(value, found[1]), repr(value))
    return repr(float(value)).removesuffix(".0")


def _in_full(prior: Prior, keyword: str | None) -> str:
    """A prior prints four digits of each number. The only one that it leaves unnamed is a penalty's lam."""
    return (keyword or "") + source(getattr(prior, keyword[:-1] if keyword else "lam"))


def _is_learned(prior: Any) -> bool:
    return isinstance(prior, Horseshoe) or (isinstance(prior, ElasticNet) and prior.lam is None)


def _frame(result: Result) -> Frame:
    frame = result.training("Advice").frame
    assert frame is not None
    return frame


def split_text(text: str, separators: str) -> Summands:
    """As `tokens.split`, but keeping the text between the tokens."""
    runs, depth, start, sign = [], 0, 0, "+"
    for found in TOKEN.finditer(text):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if not depth and found[0] in set(separators):
            run = text[start : found.start()].strip()
            runs += [(sign, run)] * bool(run)
            start, sign = found.end(), found[0] if run or sign != "-" else sign
    return tuple(runs + [(sign, text[start:].strip())] * bool(text[start:].strip()))


def _given_priors(call: Call, result: Result) -> PriorChoices:
    """A fit keeps its priors with the defaults filled in. Those that differ from the defaults were given."""
    model, priors = result.model, result.model.priors
    assert priors is not None
    named = _slope_priors(model, priors)
    whole = not priors.by_term and len(priors.slopes) == 1
    aux = {name: priors.aux[name] for name in priors.aux_given if name in priors.aux}
    choices = replace(call.choices, prior=(next(iter(named.values()), None) if whole else named) or None)
    choices = replace(choices, aux_prior=aux or None)
    try:
        usual = replace(call, choices=choices).problem(result, _frame(result)).model.priors
    except BayesGLMError:  # a constant response leaves no defaults
        usual = None

    def differs(own: Any, default: Any) -> bool:
        return isinstance(own, Distribution) and repr(own) != repr(default)

    others, defaults = _other_priors(model, priors), _other_priors(model, usual) if usual else {}
    if others := {key: prior for key, prior in others.items() if differs(prior, defaults.get(key))}:
        choices = replace(choices, prior=named | others)
    if differs(priors.intercept, usual and usual.intercept) and "intercept" not in priors.widened:
        choices = replace(choices, intercept_prior=priors.intercept)
    owners = ["", *(f"{name}|" for name in model.parts)]
    groups = {
        owners[group.predictor] + group.name: sds[0]
        for k, (group, sds) in enumerate(zip(model.schema.groups, priors.groups, strict=True))
        if differs(sds[0], usual and usual.groups[k][0])
    }
    return replace(choices, group_prior=groups or None)


def _slope_priors(model: Model, priors: PriorSet, owner: str = "") -> dict[str, Prior]:
    """Those that cannot be defaults, by the keys that `prior` takes."""
    layout, found = model.schema.layout, dict[str, Prior]()
    first, curves = int(layout.intercept), tuple(curve.name for curve in model.own_curves)
    terms, names = np.array(layout.terms[first:], object), np.array(layout.names[first:], object)
    for part in priors.slopes:
        if isinstance(part.prior, Penalised | Shrinkage):
            covered = np.isin(np.arange(len(names)), part.places % len(names))
            keys = np.where(np.isin(terms, terms[~covered]), names, terms)[covered]
            found |= dict.fromkeys(keys, part.prior.penalty if isinstance(part.prior, Penalised) else part.prior.kind)
        elif isinstance(part.prior, Distribution) and not part.label.startswith(curves):
            found |= dict.fromkeys(terms if part.label == "slopes" else [part.label], part.prior)
    for name, own in model.parts.items():
        found |= _slope_priors(own, priors.parts[name], f"{name}|")
    return {owner + key: prior for key, prior in found.items()}


def _other_priors(model: Model, priors: PriorSet, owner: str = "") -> dict[str, Any]:
    """Those of smooths, monotone effects and the parameters' intercepts."""
    by_label = {part.label: part.prior for part in priors.slopes}
    found: dict[str, Any] = {f"{owner}Intercept": priors.intercept} if owner else {}
    for curve in model.own_curves:
        prior = by_label.get(curve.name) or by_label.get(f"{curve.name}, first level to last")
        found[owner + curve.term.name] = prior.hyperprior if isinstance(prior, Smoothed) else prior
    for name, own in model.parts.items():
        found |= _other_priors(own, priors.parts[name], f"{name}|")
    return found
