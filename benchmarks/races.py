"""What a row of a table compares, and how it is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

from benchmarks.jobs import Job
from benchmarks.measure import CHAINS, Figures, settings


@dataclass(frozen=True)
class Metric:
    label: str
    read: Callable[[Figures], float]
    higher_is_better: bool = False
    # The best figure that a call stopped after so many seconds could still have reached.
    bound: Callable[[float], float] | None = None

    def ratio(self, ours: float, peer: float) -> float:
        return ours / peer if self.higher_is_better else peer / ours


def _greatest_ess_rate(seconds: float) -> float:
    # Antithetic chains can beat independent draws, so the bound is ArviZ's cap of N·log10(N) and not N.
    draws = CHAINS * settings.draws
    return draws * math.log10(draws) / seconds


ESS_RATE = Metric("least ESS/s", itemgetter("ess_rate"), higher_is_better=True, bound=_greatest_ess_rate)
SECONDS = Metric("seconds", itemgetter("seconds"), bound=float)
PEAK_MEMORY = Metric("peak GB in a process", itemgetter("peak_memory"))
EXTRA_MEMORY = Metric("extra peak memory / table", itemgetter("extra_memory"))
DIAGNOSED_OK = Metric("`diagnose().ok`", itemgetter("ok"), higher_is_better=True)


@dataclass(frozen=True)
class Race:
    ours: Job
    metric: Metric
    peers: dict[str, Job] = field(default_factory=dict)
    speedup: float | None = None  # the target for the ratio to the best peer
    threshold: float | None = None  # or the target for our own figure
    unranked: tuple[str, ...] = ()  # peers that are shown but left out of the ratio
    averaged: bool = False  # counts in the suite's geometric mean
    needs_r: bool = False
    detail: str = ""


@dataclass(frozen=True)
class Ratio:
    """How many times better than the best peer: a range, where a peer was stopped or failed."""

    least: float
    most: float

    def verdict(self, target: float) -> str:
        return "met" if self.least >= target else "MISSED" if self.most < target else "undecided"
