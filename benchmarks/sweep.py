"""Fit real tables at default settings: `python -m benchmarks.sweep [--variant V] [--tables N] [PACKAGE/TABLE ...]`.

Each fit must converge and agree with statsmodels, or raise a BayesGLMError whose cause the data bears out.
"""

import argparse
import itertools
import signal
import sys
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.sweep_cases import VARIANTS, Case, case_for, cases
from benchmarks.sweep_peer import Peer

METHODS = ("mle", "mcmc")
ROWS_THAT_OUTWEIGH_THE_PRIOR = 20
"""For each coefficient."""


@dataclass(frozen=True)
class Outcome:
    kind: str
    detail: str = ""
    fit: Any = None

    @property
    def failed(self) -> bool:
        return self.kind.startswith("FAILED")


def attempt(case: Case, peer: Peer, method: str, mle: Any, seconds: float) -> Outcome:
    with warnings.catch_warnings(record=True, action="always") as caught:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            fit = case.fit(method)
            str(fit)
            predicted = fit.predict(case.table.loc[peer.rows.index])
        except bg.BayesGLMError as error:
            fit, message = None, str(error)
        except Exception as error:
            return Outcome(f"FAILED: {type(error).__name__}", str(error))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    for warning in caught:
        if warning.category is not bg.BayesGLMWarning or not peer.true_cause(str(warning.message)):
            return Outcome(f"FAILED: {warning.category.__name__}", str(warning.message))
    if fit is None:
        cause = peer.true_cause(message)
        return Outcome(f"refused: {cause}" if cause else "FAILED: an error whose cause is not borne out", message)
    if not np.isfinite([fit.coef, fit.se]).all() or not np.isfinite(predicted).all(axis=None):
        return Outcome("FAILED: an estimate or a prediction is not finite")
    return _judge_mle(fit, peer, warned=bool(caught)) if method == "mle" else _judge_posterior(fit, mle, peer)


def _judge_mle(fit: Any, peer: Peer, *, warned: bool) -> Outcome:
    if peer.agrees(fit, restart=False):
        return Outcome("fitted: equals statsmodels" + (", and warns of no overdispersion" if warned else ""), fit=fit)
    if peer.agrees(fit, restart=True):
        return Outcome("fitted: equals statsmodels once that is given a start", fit=fit)
    return Outcome("FAILED: differs from statsmodels")


def _judge_posterior(fit: Any, mle: Any, peer: Peer) -> Outcome:
    if not fit.diagnose().ok:
        return Outcome("FAILED: not converged, with no warning")
    if fit.nobs < ROWS_THAT_OUTWEIGH_THE_PRIOR * len(fit.coef):
        return Outcome("fitted: converged, with too few rows to compare")
    if peer.case.group:
        if (exact := peer.by_quadrature(fit)) is None:
            return Outcome("fitted: converged, with no quadrature to compare")
        if gap := _gap(fit, *exact):
            return Outcome("FAILED: far from the posterior by quadrature", gap)
        return Outcome("fitted: converged, within a standard error of quadrature")
    if mle is None:
        return Outcome("fitted: converged, with no MLE to compare")
    if not (gap := _gap(fit, mle.coef, mle.se)):
        return Outcome("fitted: converged, within a standard error of the MLE")
    # A skewed likelihood has its mean away from its maximum, under any prior.
    priors = {"prior": bg.Flat()} | ({} if peer.case.terms.startswith("0") else {"intercept_prior": bg.Flat()})
    with warnings.catch_warnings(action="ignore"):
        flat = peer.case.fit("mcmc", **priors)
    if not _gap(fit, flat.coef, flat.se):
        return Outcome("fitted: converged, within a standard error of the posterior under flat priors")
    return Outcome("FAILED: held away from the MLE", gap)


def _gap(fit: Any, coef: Any, se: Any) -> str:
    """The worst coefficient, if it is over a standard error away."""
    gaps = (fit.coef - coef).abs() / np.maximum(fit.se, se)
    return f"{gaps.idxmax()} by {gaps.max():.1f} standard errors" if gaps.max() > 1 else ""


def _time_out(*_: Any) -> None:
    raise TimeoutError("no result in the time allowed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PACKAGE/TABLE", help="only these, such as MASS/Boston")
    parser.add_argument(
        "--tables", type=int, default=500, help="how many to try in each variant (default: %(default)s)"
    )
    parser.add_argument("--seconds", type=float, default=120, help="of processor time for a fit (default: %(default)s)")
    parser.add_argument("--variant", choices=VARIANTS, action="append", help="only this one; may be repeated")
    parser.add_argument("--verbose", action="store_true", help="print every outcome, not only failures")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, _time_out)
    return bool(sum(sweep(variant, options) for variant in options.variant or VARIANTS))


def sweep(variant: str, options: argparse.Namespace) -> int:
    """Prints a table of outcomes, and returns the number of failures."""
    chosen = filter(None, map(case_for, options.names)) if options.names else cases()
    tally, families, failures = defaultdict(Counter), Counter(), 0
    for case in filter(None, map(VARIANTS[variant], itertools.islice(chosen, options.tables))):
        peer, mle = Peer(case), None
        families[case.family] += 1
        for method in ["mcmc"] if case.group else METHODS:
            outcome = attempt(case, peer, method, mle, options.seconds)
            mle, failures = outcome.fit, failures + outcome.failed
            tally[method][outcome.kind] += 1
            if outcome.failed or options.verbose:
                print(
                    f"{case.name} {case.family} {method} {case.formula!r}: {outcome.kind}. {outcome.detail}", flush=True
                )
    print(f"\n{variant}, {families.total()} tables: " + ", ".join(f"{n} {name}" for name, n in families.most_common()))
    print(pd.DataFrame(tally).fillna(0).astype(int).sort_index().to_string())
    print(f"Failures: {failures}\n", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main())
