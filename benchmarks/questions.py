"""Time `means` and `effects` on simulated data, beside the fit, Bambi's interpret and Python's marginaleffects.

Each package runs in a process of its own, and may have an interpreter of its own. The posterior is set against Bambi,
and the MLE against marginaleffects on statsmodels. The peers' fitting is not timed.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

FORMULA = "y ~ arm * region + x + z"
ARMS = ["a", "b"]
PEERS = {"mcmc": "bambi", "mle": "marginaleffects"}

type Calls = dict[str, Callable[[], Any]]


def _table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    data["arm"], data["region"] = rng.choice(ARMS, rows), rng.choice(["east", "north", "south", "west"], rows)
    eta = 0.8 * data["x"] - 0.4 * data["z"] + (data["arm"] == "b") * (0.3 + 0.4 * (data["region"] == "west")) - 1
    return data.assign(y=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def _ours(method: str, data: pd.DataFrame) -> Calls:
    import bayesglm as bg

    fitting = partial(bg.fit, FORMULA, data, "bernoulli", method=method, seed=1)
    fit = fitting()
    return {
        "fit": fitting,
        "means by region": partial(fit.means, by="region"),
        "effect": partial(fit.effects, "arm"),
        "effect by region": partial(fit.effects, "arm", by="region"),
        "risk ratio": partial(fit.effects, "arm", scale="ratio"),
        "slope": partial(fit.effects, "x"),
    }


def _bambi(data: pd.DataFrame) -> Calls:
    import bambi as bmb

    model = bmb.Model(FORMULA, data, family="bernoulli")
    fitted = model, model.fit(draws=1000, chains=4, random_seed=1, progressbar=False)
    compare = partial(bmb.interpret.comparisons, *fitted, contrast={"arm": ARMS})
    return {
        "means by region": partial(bmb.interpret.predictions, *fitted, average_by="region"),
        "effect": partial(compare, average_by="all"),
        "effect by region": partial(compare, average_by="region"),
        "risk ratio": partial(compare, average_by="all", comparison="ratio"),
        "slope": partial(bmb.interpret.slopes, *fitted, wrt="x", average_by="all"),
    }


def _marginaleffects(data: pd.DataFrame) -> Calls:
    import marginaleffects as me
    import statsmodels.formula.api as smf

    fit = smf.logit(FORMULA, data.astype({"arm": "category", "region": "category"})).fit(disp=0)
    return {
        "means by region": partial(me.avg_predictions, fit, by="region"),
        "effect": partial(me.avg_comparisons, fit, variables="arm"),
        "effect by region": partial(me.avg_comparisons, fit, variables="arm", by="region"),
        "risk ratio": partial(me.avg_comparisons, fit, variables="arm", comparison="lnratioavg"),
        "slope": partial(me.avg_slopes, fit, variables="x"),
    }


PACKAGES = {method: partial(_ours, method) for method in PEERS} | {"bambi": _bambi, "marginaleffects": _marginaleffects}


def _best(call: Callable[[], Any]) -> float:
    """Of five calls, or of two if they are slow. The first warms up."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _measured(python: str, package: str, rows: int) -> dict[str, float]:
    command = [python, "-m", "benchmarks.questions", "--package", package, "--rows", str(rows)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["no message"])[-1]
        print(f"{package} on {rows:,} rows ended with status {done.returncode}: {reason}", file=sys.stderr)
        return {}
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.questions", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 20_000])
    parser.add_argument("--no-peers", action="store_true", help="measure bayesglm alone")
    parser.add_argument("--package", choices=PACKAGES, help="time this one alone, and print JSON")
    for peer in PEERS.values():
        parser.add_argument(f"--{peer}", default=sys.executable, metavar="PYTHON", help="an interpreter that has it")
    arguments = parser.parse_args()
    if arguments.package:
        warnings.simplefilter("ignore")
        calls = PACKAGES[arguments.package](_table(arguments.rows[0]))
        print(json.dumps({name: _best(call) for name, call in calls.items()}))
        return
    print("| rows | method | call | seconds | over the fit's | peer | its seconds | speed-up |\n" + "|---" * 8 + "|")
    for rows in arguments.rows:
        for method, peer in PEERS.items():
            ours = _measured(sys.executable, method, rows)
            theirs = {} if arguments.no_peers else _measured(getattr(arguments, peer), peer, rows)
            for name, seconds in ours.items():
                rival = f"{peer} | {theirs[name]:.3g} | {theirs[name] / seconds:.1f}×" if name in theirs else " | | "
                print(f"| {rows:,} | {method} | {name} | {seconds:.3g} | {seconds / ours['fit']:.2f} | {rival} |")


if __name__ == "__main__":
    main()
