"""Runs races and prints them as Markdown, a row at a time."""

import math
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

from benchmarks.jobs import Failure, OverLimit, run
from benchmarks.measure import CORES, Figures
from benchmarks.races import Metric, Race, Ratio

LIBRARIES = "bayesglm numpy pandas pymc nutpie arviz bambi glum statsmodels scikit-learn dask"
R_VERSIONS = """
packages <- Filter(function(name) nzchar(system.file(package = name)), c("rstanarm", "MCMCpack", "glmnet"))
versions <- sapply(packages, function(name) format(packageVersion(name)))
cat(paste("R", getRversion()), paste(packages, versions), sep = ", ")
"""


def print_header(with_r: bool) -> None:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    versions = [f"{name} {installed.get(name, 'absent')}" for name in LIBRARIES.split()]
    if with_r:
        versions.append(subprocess.run(["Rscript", "-e", R_VERSIONS], capture_output=True, text=True).stdout)
    print(f"# Benchmarks\n\n{cpu}, {CORES} cores. Python {platform.python_version()}, {', '.join(versions)}.\n")
    print("A ratio above 1 favours bayesglm. Figures in brackets are not part of it. Where a peer failed or went over")
    print("the time limit, the ratio is a range, and a target inside that range is undecided.")


def _number(value: float) -> str:
    if isinstance(value, bool):
        return str(value)
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(metric: Metric, outcome: Figures | OverLimit | Failure) -> str:
    if isinstance(outcome, Failure):
        return "failed"
    if isinstance(outcome, OverLimit):
        sign = "<" if metric.higher_is_better else ">"
        return "over the limit" + (f": {sign} {_number(metric.bound(outcome.seconds))}" if metric.bound else "")
    return _number(metric.read(outcome))


def _ratio(metric: Metric, figure: float, outcomes: list[Figures | OverLimit | Failure]) -> Ratio:
    least = most = math.inf
    for outcome in outcomes:
        if isinstance(outcome, dict):
            most = min(most, metric.ratio(figure, metric.read(outcome)))
        elif isinstance(outcome, OverLimit) and metric.bound:
            least = min(least, metric.ratio(figure, metric.bound(outcome.seconds)))
        else:
            least = 0
    return Ratio(min(least, most), most)


def _judge_ratio(ratio: Ratio | None, speedup: float | None) -> list[str]:
    target = "" if speedup is None else f"{speedup:g}×" if speedup >= 1 else f"within {1 / speedup:.3g}×"
    if ratio is None:
        return ["", target, ""]
    if ratio.most == math.inf:
        shown = f"> {_number(ratio.least)}×" if ratio.least else "unknown"
    elif not ratio.least:
        shown = f"≤ {_number(ratio.most)}×"
    else:
        shown = " to ".join(dict.fromkeys([f"{_number(ratio.least)}×", f"{_number(ratio.most)}×"]))
    return [shown, target, ratio.verdict(speedup) if speedup else ""]


def _judge_threshold(metric: Metric, figure: float, threshold: float) -> list[str]:
    met = figure >= threshold if metric.higher_is_better else figure <= threshold
    return ["", ("" if metric.higher_is_better else "≤ ") + _number(threshold), "met" if met else "MISSED"]


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_suite(title: str, races: list[Race]) -> bool:
    """Runs and prints the races; true if none of the jobs failed."""
    columns = list(dict.fromkeys(name for race in races for name in race.peers))
    print(f"\n## {title}\n")
    _print_row("workload", "measure", "bayesglm", *columns, "ratio", "target", "result")
    _print_row(*["---"] * (len(columns) + 6))
    failures: dict[str, str] = {}
    averaged: list[Ratio] = []
    for race in races:
        name, metric = race.ours.workload.name, race.metric
        ours = run(race.ours, False)
        peers = {peer: run(job, True) for peer, job in race.peers.items()}
        for entrant, outcome in ({"bayesglm": ours} | peers).items():
            if isinstance(outcome, Failure):
                failures[f"{entrant} failed on {name}"] = outcome.reason
        figure = metric.read(ours) if isinstance(ours, dict) else math.nan
        ranked = [outcome for peer, outcome in peers.items() if peer not in race.unranked]
        ratio = _ratio(metric, figure, ranked) if ranked and not math.isnan(figure) else None
        if race.threshold is None:
            judgement = _judge_ratio(ratio, race.speedup)
        else:
            judgement = _judge_threshold(metric, figure, race.threshold)
        if math.isnan(figure):
            judgement[-1] = "FAILED"
        if race.averaged and ratio:
            averaged.append(ratio)
        cells = {peer: _cell(metric, outcome) for peer, outcome in peers.items()}
        cells |= {peer: f"({cells[peer]})" for peer in race.unranked if peer in cells}
        measure = ", ".join(filter(None, [metric.label, race.detail]))
        _print_row(name, measure, _cell(metric, ours), *(cells.get(peer, "") for peer in columns), *judgement)
    speedups = [race.speedup for race in races if race.averaged]
    if len(averaged) == len(speedups) > 1:
        least = geometric_mean(r.least for r in averaged) if all(r.least for r in averaged) else 0
        mean = Ratio(least, geometric_mean(r.most for r in averaged))
        label = f"geometric mean of the first {len(averaged)} rows"
        _print_row(label, *[""] * (len(columns) + 2), *_judge_ratio(mean, geometric_mean(speedups)))
    for heading, reason in failures.items():
        print(f"\n{heading}:\n\n```\n{reason}\n```")
    return not failures
