"""The record of an estimate: the draws or the point, and how it was reached."""

from bayesglm.errors import BayesGLMError
from bayesglm.inference.convergence import Convergence
from bayesglm.inference.estimate import Estimate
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
        "robust_covariance": estimate.covariance,
        "clusters": estimate.clusters,
        "sample_stats": estimate.sample_stats,
        "loss_history": estimate.history,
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
        covariance=record["robust_covariance"],
        clusters=record["clusters"],
        statistics=_read_statistics(record["statistics"]),
        sample_stats=record["sample_stats"],
        convergence=record["convergence"] and _read_convergence(record["convergence"]),
        history=record["loss_history"],
        cautions=tuple(record["warnings"]),
    )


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
