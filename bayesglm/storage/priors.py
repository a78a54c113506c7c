"""The record of a model's priors."""

from typing import Any

from bayesglm import priors
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.priors.distributions import BOUNDS
from bayesglm.priors.resolved import (
    Component,
    JointNormal,
    JointStudentT,
    Penalised,
    PriorSet,
    Shares,
    Shrinkage,
    Smoothed,
)
from bayesglm.storage.container import Record

PUBLIC_ARGUMENTS = {
    "Flat": (),
    "Normal": ("mu", "sigma", "lower", "upper"),
    "Laplace": ("mu", "b"),
    "StudentT": ("nu", "mu", "sigma", "lower", "upper"),
    "HalfNormal": ("sigma",),
    "HalfCauchy": ("beta",),
    "HalfStudentT": ("nu", "sigma"),
    "Exponential": ("rate",),
    "Gamma": ("alpha", "beta"),
    "LogNormal": ("mu", "sigma"),
    "Beta": ("alpha", "beta"),
    "Uniform": ("lower", "upper"),
    "Ridge": ("lam", "standardize"),
    "Lasso": ("lam", "standardize"),
    "ElasticNet": ("lam", "l1_ratio", "standardize"),
    "Horseshoe": ("expected_nonzero", "slab"),
}


def write_priors(chosen: PriorSet) -> Record:
    return {
        "slopes": [{"label": part.label, "places": part.places, "prior": _write(part.prior)} for part in chosen.slopes],
        "by_term": chosen.by_term,
        "intercept": _write(chosen.intercept),
        "predictor_means": chosen.means,
        "constants": [
            {"name": name, "prior": _write(prior), "given": name in chosen.aux_given}
            for name, prior in chosen.aux.items()
        ],
        "formulas": [{"name": name, "priors": write_priors(part)} for name, part in chosen.parts.items()],
        "dispersion": chosen.dispersion,
        "dispersion_is_plug_in": chosen.plug_in,
        "all_classes": chosen.all_classes,
        "group_origins": chosen.group_origins,
        "group_sds": [[_write(prior) for prior in sds] for sds in chosen.groups],
        "widened": chosen.widened,
        "contradicted": chosen.contradicted,
    }


def read_priors(record: Record, family: Family) -> PriorSet:
    if (constants := record.get("constants")) is None:  # format 1, in which a family has at most one parameter
        only = {"prior": record["aux"], "given": not record["aux_is_default"]}
        constants = [only | {"name": own.name} for own in family.parameters if record["aux"]]
    return PriorSet(
        slopes=tuple(Component(part["places"], _read(part["prior"]), part["label"]) for part in record["slopes"]),
        by_term=record.get("by_term", False),
        intercept=_read(record["intercept"]),
        means=record["predictor_means"],
        aux={item["name"]: _read(item["prior"]) for item in constants},
        aux_given=tuple(item["name"] for item in constants if item["given"]),
        parts={item["name"]: read_priors(item["priors"], family) for item in record.get("formulas", ())},
        dispersion=record["dispersion"],
        plug_in=record["dispersion_is_plug_in"],
        all_classes=record["all_classes"],
        group_origins=tuple(record.get("group_origins", ())),
        groups=tuple(tuple(map(_read, sds)) for sds in record["group_sds"]),
        widened=tuple(record.get("widened", ())),
        contradicted=tuple(record.get("contradicted", ())),
    )


def _write(prior: priors.Prior | None) -> Record | None:
    match prior:
        case None:
            return None
        case JointNormal():
            return {"kind": "joint_normal", "mean": prior.mean, "cholesky": prior.cholesky, "label": prior.label}
        case JointStudentT():
            shape = {"nu": prior.nu, "mean": prior.mean, "root": prior.root, "leading": prior.leading}
            return {"kind": "joint_student_t", **shape, "label": prior.label}
        case Penalised():
            return {"kind": "penalty", "penalty": _write(prior.penalty), "rows": prior.rows, "spread": prior.spread}
        case Shrinkage():
            parts = {"shrinks_like": _write(prior.kind), "hyperprior": _write(prior.hyperprior)}
            return {"kind": "learned_scale", **parts, "spread": prior.spread, "unit": prior.unit, "slab": prior.slab}
        case Smoothed():
            parts = {"hyperprior": _write(prior.hyperprior)}
            return {"kind": "smoothed", **parts, "penalties": prior.penalties, "sds": prior.names}
        case Shares():
            return {"kind": "shares"}
    kind = type(prior).__name__
    if type(prior) is not getattr(priors, kind, None):
        raise BayesGLMError(f"Cannot save a prior of your own class, {kind}. Pickle the fit instead.")
    return {"kind": kind} | {name: getattr(prior, name) for name in PUBLIC_ARGUMENTS[kind]}


def _read(record: Record | None) -> Any:
    if record is None:
        return None
    match kind := record["kind"]:
        case "joint_normal":
            return JointNormal(record["mean"], record["cholesky"], record["label"])
        case "joint_student_t":
            return JointStudentT(record["nu"], record["mean"], record["root"], record["label"], record["leading"])
        case "penalty":
            return Penalised(_read(record["penalty"]), record["rows"], record["spread"])
        case "learned_scale":
            like, hyperprior = _read(record["shrinks_like"]), _read(record["hyperprior"])
            return Shrinkage(like, record["spread"], hyperprior, record["unit"], record["slab"])
        case "smoothed":
            return Smoothed(record["penalties"], tuple(record["sds"]), _read(record["hyperprior"]))
        case "shares":
            return Shares()
    arguments = {name: record[name] for name in PUBLIC_ARGUMENTS[kind] if name not in BOUNDS or name in record}
    return getattr(priors, kind)(**arguments)
