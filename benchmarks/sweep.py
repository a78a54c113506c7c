"""Fit many real tables at default settings: `python -m benchmarks.sweep [--tables N] [PACKAGE/TABLE ...]`.

Each fit must converge and agree with statsmodels, or raise a BayesGLMError whose cause the data bears out.
"""

import argparse
import itertools
import signal
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.sweep_cases import Case, case_for, cases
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
    if mle is None or mle.nobs < ROWS_THAT_OUTWEIGH_THE_PRIOR * len(mle.coef):
        return Outcome("fitted: converged, with no MLE or too few rows to compare")
    gaps = (fit.coef - mle.coef).abs() / np.maximum(fit.se, mle.se)
    if gaps.max() > 1 and peer.is_all_but_separated(mle):
        return Outcome("fitted: converged, far from an MLE that is all but separated")
    if gaps.max() > 1 and gaps.idxmax() in fit.diagnose().contradicted:
        return Outcome("fitted: converged, far from the MLE, and blames the prior")
    if gaps.max() > 1:
        return Outcome("FAILED: far from the MLE", f"{gaps.idxmax()} by {gaps.max():.1f} standard errors")
    return Outcome("fitted: converged, within a standard error of the MLE")


def _time_out(*_: Any) -> None:
    raise TimeoutError("no result in the time allowed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PACKAGE/TABLE", help="only these, such as MASS/Boston")
    parser.add_argument("--tables", type=int, default=500, help="how many (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=120, help="of processor time for a fit (default: %(default)s)")
    parser.add_argument("--groups", action="store_true", help="add a group term, on the tables that allow one")
    parser.add_argument("--verbose", action="store_true", help="print every outcome, not only failures")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, _time_out)
    chosen = filter(None, map(case_for, options.names)) if options.names else cases()
    chosen, methods = (filter(None, map(Case.with_groups, chosen)), ["mcmc"]) if options.groups else (chosen, METHODS)
    tally, families, failures = {method: Counter() for method in methods}, Counter(), 0
    for case in itertools.islice(chosen, options.tables):
        peer, mle = Peer(case), None
        families[case.family] += 1
        for method in methods:
            outcome = attempt(case, peer, method, mle, options.seconds)
            mle, failures = outcome.fit, failures + outcome.failed
            tally[method][outcome.kind] += 1
            if outcome.failed or options.verbose:
                print(
                    f"{case.name} {case.family} {method} {case.formula!r}: {outcome.kind}. {outcome.detail}", flush=True
                )
    print(f"\n{families.total()} tables: " + ", ".join(f"{count} {name}" for name, count in families.most_common()))
    print(pd.DataFrame(tally).fillna(0).astype(int).sort_index().to_string())
    print(f"Failures: {failures}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
