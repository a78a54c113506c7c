"""How often default 95% intervals cover fixed true values: `python -m benchmarks.coverage [--tables N] [WORD ...]`."""

import argparse
import sys
import warnings
import zlib

import numpy as np

import bayesglm as bg
from benchmarks.coverage_designs import DESIGNS, Design

MIN_COVERAGE = 0.9
ERRORS = 2.0
"""The Monte Carlo standard errors that are allowed for."""


def covered(design: Design, number: int) -> list[float]:
    """For one simulated table, the share of true values in the posterior's intervals and the MLE's. NaN if refused."""
    data, found = design.simulate(np.random.default_rng([zlib.crc32(design.name.encode()), number])), []
    for method in ("mcmc", "mle"):
        try:
            with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
                fit = bg.fit(design.formula, data, method=method, seed=number, **design.options)
        except bg.BayesGLMError:
            found.append(np.nan)
            continue
        ends, truth = fit.summary().loc[list(design.truth)], list(design.truth.values())
        found.append(float(((ends["lower"] <= truth) & (ends["upper"] >= truth)).mean()))
    return found


def judged(posterior: np.ndarray, mle: np.ndarray) -> tuple[str, bool]:
    """A line of the report, and whether the design passes. A refused posterior covers nothing."""
    posterior, fitted = np.nan_to_num(posterior), ~np.isnan(mle)
    error = posterior.std(ddof=1) / np.sqrt(len(posterior))
    passes, beside = posterior.mean() + ERRORS * error >= MIN_COVERAGE, "-"
    if fitted.sum() > len(mle) / 2:
        gap = (posterior - mle)[fitted]
        passes |= mle[fitted].mean() < MIN_COVERAGE and gap.mean() + ERRORS * gap.std(ddof=1) / np.sqrt(len(gap)) >= 0
        beside = f"{mle[fitted].mean():.1%}"
    return f"{posterior.mean():9.1%} {error:6.1%} {beside:>7} {(~fitted).sum():11}", bool(passes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the designs whose names hold one of these")
    parser.add_argument("--tables", type=int, default=400, help="simulated for each design (default: %(default)s)")
    options, failures = parser.parse_args(), 0
    chosen = [each for each in DESIGNS if not options.words or any(word in each.name for word in options.words)]
    if options.tables < 4 or not chosen:
        parser.error("--tables must be at least 4, and some design's name must hold a WORD")
    print(f"{'simulated design':57} posterior      ±     MLE MLE refused")
    for design in chosen:
        line, passes = judged(*np.array([covered(design, number) for number in range(options.tables)]).T)
        failures += not passes
        print(f"{design.name:57} {line}{'' if passes else '  TOO LOW'}", flush=True)
    print(f"{len(chosen)} designs, {failures} under {MIN_COVERAGE:.0%}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
