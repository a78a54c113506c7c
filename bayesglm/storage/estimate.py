"""The record of an estimate: the draws or the point, and how it was reached."""

from scipy import sparse

from bayesglm.errors import BayesGLMError
from bayesglm.inference.convergence import Convergence
from bayesglm.inference.estimate import EffectErrors, Estimate, Pooling
from bayesglm.inference.statistics import Statistics
from bayesglm.model.model import GroupParameters, Parameters
from bayesglm.storage.container import DAMAGED, Record


def write_estimate(estimate: Estimate, statistics: Statistics) -> Record:
    parameters, checks = estimate.parameters, estimate.convergence
    return {
        "method": estimate.method,
        "algorithm": estimate.algorithm,
        "chains": estimate.chains,
        "coefficients": parameters.coef,
        "log_aux": parameters.aux,
        "groups": [{"cholesky": group.cholesky, "effects": group.effects} for group in parameters.groups],
        "hyperparameters": parameters.hyper,
        "covariance_root": estimate.root,
        "restricted": estimate.restricted,
        "effect_errors": estimate.effect_errors and _write_effect_errors(estimate.effect_errors),
        "covariance_growth": estimate.growth,
        "curve_freedom": estimate.freedom,
        "robust_covariance": estimate.covariance,
        "clusters": estimate.clusters,
        "sample_stats": estimate.sample_stats,
        "loss_history": estimate.history,
        "pooling": estimate.pooling and _write_pooling(estimate.pooling),
        "on_bounds": estimate.on_bounds,
        "warnings": estimate.cautions,
        "statistics": {
            "nobs": statistics.nobs,
            "deviance": statistics.deviance,
            "loglik": statistics.loglik,
            "dispersion": statistics.dispersion,
            "parameter_count": statistics.parameter_count,
            "residual_dof": statistics.residual_dof,
        },
        "convergence": checks
        and {
            "names": checks.names,
            "r_hat": checks.r_hat,
            "ess_bulk": checks.ess_bulk,
            "ess_tail": checks.ess_tail,
            "divergences": checks.divergences,
            "objection": checks.objection,
        },
    }


def read_estimate(record: Record) -> Estimate:
    if record["method"] not in ("mcmc", "map", "mle"):
        raise BayesGLMError(DAMAGED)
    groups = tuple(GroupParameters(group["cholesky"], group["effects"]) for group in record["groups"])
    return Estimate(
        method=record["method"],
        algorithm=record["algorithm"],
        parameters=Parameters(record["coefficients"], record["log_aux"], groups, record["hyperparameters"]),
        chains=record["chains"],
        root=record["covariance_root"],
        restricted=record.get("restricted", False),
        effect_errors=_read_effect_errors(record.get("effect_errors")),
        growth=record.get("covariance_growth"),
        freedom=record.get("curve_freedom"),
        covariance=record["robust_covariance"],
        clusters=record["clusters"],
        statistics=_read_statistics(record["statistics"]),
        sample_stats=record["sample_stats"],
        convergence=record["convergence"] and _read_convergence(record["convergence"]),
        history=record["loss_history"],
        pooling=_read_pooling(record.get("pooling")),
        on_bounds=tuple(record.get("on_bounds", ())),
        cautions=tuple(record["warnings"]),
    )


def _write_pooling(pooling: Pooling) -> Record:
    return {
        "tables": pooling.tables,
        "missing_information": pooling.missing_information,
        "within_columns": pooling.within,
        "imputed": [{"name": name, "count": count} for name, count in pooling.imputed.items()],
    }


def _read_pooling(record: Record | None) -> Pooling | None:
    if record is None:
        return None
    imputed = {item["name"]: item["count"] for item in record["imputed"]}
    return Pooling(record["tables"], record["missing_information"], record["within_columns"], imputed)


def _read_statistics(record: Record) -> Statistics:
    return Statistics(
        nobs=record["nobs"],
        deviance=record["deviance"],
        loglik=record["loglik"],
        dispersion=record["dispersion"],
        parameter_count=record["parameter_count"],
        residual_dof=record["residual_dof"],
    )


def _read_convergence(record: Record) -> Convergence:
    return Convergence(
        names=record["names"],
        r_hat=record["r_hat"],
        ess_bulk=record["ess_bulk"],
        ess_tail=record["ess_tail"],
        divergences=record["divergences"],
        objection=record["objection"],
    )


def _write_effect_errors(errors: EffectErrors) -> Record:
    factor = errors.factor
    return {
        "moves": errors.moves,
        "variances": errors.variances,
        "factor": {"values": factor.data, "rows": factor.indices, "starts": factor.indptr},
        "scales": [{"first": first, "matrix": matrix} for first, matrix in errors.scales],
    }


def _read_effect_errors(record: Record | None) -> EffectErrors | None:
    if record is None:
        return None
    parts = tuple(record["factor"][name] for name in ("values", "rows", "starts"))
    (factor := sparse.csc_array(parts, (len(record["moves"]),) * 2)).check_format()
    scales = tuple((each["first"], each["matrix"]) for each in record["scales"])
    return EffectErrors(record["moves"], record["variances"], factor, scales)
