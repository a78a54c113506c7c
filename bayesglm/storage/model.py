"""The record of a model: its formula, what the formula learned from the data, its family and its priors."""

from dataclasses import fields, replace

import numpy as np

from bayesglm import families
from bayesglm.design.layout import Factor
from bayesglm.design.schema import Schema
from bayesglm.design.timeline import Timeline
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.families.distributional import with_formulas
from bayesglm.families.limited import Limited, limited
from bayesglm.formula.functions import Functions
from bayesglm.formula.parsing import parse_formula
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.storage.container import DAMAGED, Record
from bayesglm.storage.priors import read_priors, write_priors

PROBES = (-2.5, -0.75, -0.125, 0.25, 1.5)
"""Values of θ at which a user's cumulant is recorded, to recognise it again."""


def write_model(model: Model) -> Record:
    return {
        "formula": _write_schema(model.schema),
        "family": _write_family(model.family.unlimited),
        "limits": _write_limits(model.family.without_formulas),
        "priors": model.priors and write_priors(model.priors),
        "fixed_dispersion": model.dispersion,
        "coefficients": model.coef_names,
    }


def read_model(record: Record, functions: Functions, family: Family | None) -> Model:
    schema = _read_schema(record["formula"], functions)
    family = _read_family(record["family"], family)
    if schema.limited:
        family = _read_limits(record["limits"], family)
    family = with_formulas(family, schema.formula.parameter_names)
    model = Model(
        schema, family, record["priors"] and read_priors(record["priors"], family), record["fixed_dispersion"]
    )
    if model.coef_names != record["coefficients"]:
        raise BayesGLMError(DAMAGED)
    return model


def _write_schema(schema: Schema) -> Record:
    """Lists rather than objects by name, so that no name of the user's can be taken for a key of ours."""
    return {
        "text": schema.formula.text,
        "dot": schema.formula.dot,
        "removed": schema.formula.removed,
        "functions": list(schema.functions),
        "constants": [{"name": name, "value": value} for name, value in schema.constants.items()],
        "columns": [{"name": name, "holds": kind} for name, kind in schema.kinds.items()],
        "transforms": [{"call": call, "state": state} for call, state in schema.states.items()],
        "factors": [
            {"name": name, "levels": factor.levels, "fields": factor.fields, "two_valued": factor.two_valued}
            for name, factor in schema.factors.items()
        ],
        "groups": [{"name": name, "levels": levels} for name, levels in schema.group_levels.items()],
        "years": [{"name": name, "middle": year} for name, year in schema.years.items()],
        "weights": schema.weights,
        "frequency": schema.frequency,
        "timeline": schema.timeline
        and {field.name: getattr(schema.timeline, field.name) for field in fields(Timeline)},
    }


def _read_schema(record: Record, functions: Functions) -> Schema:
    if lacking := [name for name in record["functions"] if name not in functions]:
        raise BayesGLMError(
            f"its formula calls your own {listing(lacking)}, and a file holds no code. "
            f"In Python, pass it again: load(path, functions={{'{lacking[0]}': ...}})."
        )
    used = {name: functions[name] for name in record["functions"]}
    constants = {item["name"]: item["value"] for item in record["constants"]}
    kinds = {item["name"]: item["holds"] for item in record["columns"]}
    beyond_dot = {*kinds, *constants, *record["removed"]} - set(record["dot"])
    return Schema(
        formula=parse_formula(record["text"], [*record["dot"], *beyond_dot], used, beyond_dot),
        constants=constants,
        functions=used,
        states={item["call"]: item["state"] for item in record["transforms"]},
        kinds=kinds,
        factors={
            item["name"]: Factor(tuple(item["levels"]), tuple(item["fields"]), item["two_valued"])
            for item in record["factors"]
        },
        group_levels={item["name"]: tuple(item["levels"]) for item in record["groups"]},
        years={item["name"]: item["middle"] for item in record.get("years", ())},
        weights=record.get("weights"),
        frequency=record.get("frequency"),
        timeline=(own := record.get("timeline")) and Timeline(**own | {"series": tuple(own["series"])}),
    )


def _write_family(family: Family) -> Record:
    built_in = families.is_built_in(family)
    return {
        "name": family.name,
        "link": family.link.name,
        "classes": family.levels,
        "trials_in_weights": family.trials_in_weights,
        "arguments": family.settings if built_in else {},
        "users_own": None if built_in else {"dispersed": family.dispersed, "cumulant": _cumulant(family)},
    }


def _write_limits(family: Family) -> Record | None:
    if not isinstance(family, Limited):
        return None
    bounds = family.bounds and [None if np.isinf(end) else end for end in family.bounds]
    facts = {name: getattr(family, name) for name in ("censored_rows", "follow_up", "truncated")}
    return facts | {"bounds": bounds}


def _read_limits(record: Record, family: Family) -> Family:
    ends = zip(record["bounds"] or (), (-np.inf, np.inf), strict=False)
    return limited(family, **record | {"bounds": tuple(far if end is None else end for end, far in ends) or None})


def _read_family(record: Record, given: Family | None) -> Family:
    name, own = record["name"], record["users_own"]
    if own is None:
        if given is not None:
            raise BayesGLMError(f"it uses the built-in {name} family, which the file records. Leave out family=.")
        given = families.built_in(name, record["arguments"])
    elif not isinstance(given, Family):
        raise BayesGLMError(
            f"it uses your own family '{name}', and a file holds no code. "
            "In Python, pass it again: load(path, family=...)."
        )
    elif (given.name, given.dispersed) != (name, own["dispersed"]) or not np.allclose(
        _cumulant(given), own["cumulant"], rtol=1e-9, atol=1e-12, equal_nan=True
    ):
        raise BayesGLMError(f"family= differs from the family '{name}' that it was fitted with. Pass that one.")
    linked = given if given.link.name == record["link"] else given.with_link(record["link"])
    return replace(linked, levels=tuple(record["classes"]), trials_in_weights=record["trials_in_weights"])


def _cumulant(family: Family) -> Array:
    return family.signature(np.array(PROBES))
