"""Calibrate every family and sampler, and print a Markdown table for each part."""

import argparse
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import bayesglm as bg
from benchmarks.calibration import curves, limits, spreads
from benchmarks.calibration.agreement import agreement
from benchmarks.calibration.ranks import LIMIT, calibrate
from benchmarks.calibration.worlds import CONSTANTS, FAMILIES, World, ZerosOrShares

FEW, MANY, VERY_MANY = 15, 1_000, 20_000
FITS, SLOW_FITS = 1_500, 1_000
"""Enough to catch an error of 10% in one parameter's posterior sd nearly always, and about four times in five."""
OTHER_LINKS = [World("bernoulli", FEW, "probit"), World("bernoulli", FEW, "cloglog"), World("gamma", FEW, "inverse")]
OTHER_PRIORS = [World("poisson", FEW, prior="Laplace"), World("gaussian", FEW, prior="StudentT")]
CONSTRAINED = [World("poisson", FEW, "identity"), World("inverse_gaussian", FEW, "inverse_squared")]
GROUPS = [
    World("gaussian", 40, groups="(1|g)"),
    World("gaussian", 40, groups="(x0|g)"),
    World("bernoulli", 60, groups="(1|g)"),
    World("poisson", 40, groups="(1|g) + (1|h)"),
]
LEARNED = [
    World("gaussian", 20, slopes=5, prior="Lasso"),
    World("gaussian", 20, slopes=5, prior="Ridge"),
    World("bernoulli", 40, slopes=5, prior="Horseshoe"),
]
SUBSAMPLED = [
    *(World(family, VERY_MANY) for family in ("bernoulli", "poisson", "gamma")),
    *(World("bernoulli", VERY_MANY, link) for link in ("probit", "cloglog")),
]

SHORT_NUTS = {"sampler": "nuts", "short": True, "chains": 2, "draws": 300}

type Case = tuple[World, int, dict[str, Any]]
"""With its replications, and the options for `calibrate`."""


def alone(sampler: str, chains: int, draws: int) -> dict[str, Any]:
    return {"only": sampler, "short": True, "chains": chains, "draws": draws}


PARTS: dict[str, list[Case]] = {
    "small": [(world, FITS, {}) for world in [*(World(name, FEW) for name in FAMILIES), *OTHER_LINKS, *OTHER_PRIORS]],
    "large": [(World(name, MANY), SLOW_FITS, {}) for name in FAMILIES],
    "hmc": [(World(name, FEW, slopes=3), SLOW_FITS, alone("HMC", 4, 250)) for name in FAMILIES],
    "spreads": [(world, SLOW_FITS, {}) for world in spreads.WORLDS],
    "curves": [(world, SLOW_FITS, {}) for world in curves.WORLDS],
    "limits": [(world, SLOW_FITS, {}) for world in limits.WORLDS],
    "constrained": [(replace(world, slopes=3), FITS, alone("HMC", 4, 250)) for world in CONSTRAINED],
    "subsampling": [(world, FITS, {}) for world in SUBSAMPLED],
    "groups": [
        *((world, SLOW_FITS, {}) for world in GROUPS),
        *((World(name, 32, groups="(1|g)"), SLOW_FITS, {}) for name in ("negative_binomial", "ordinal", "gamma")),
        (World("poisson", 24, groups="(x0|g)"), SLOW_FITS, {}),
        (World("bernoulli", 40, slopes=5, groups="(1|g)", prior="Horseshoe"), SLOW_FITS, {}),
    ],
    "zeros-and-shares": [
        *((ZerosOrShares(name, 40), FITS, {}) for name in CONSTANTS),
        *((ZerosOrShares(name, 60, groups="(1|g)"), SLOW_FITS, {}) for name in CONSTANTS),
    ],
    "shrinkage": [
        *((world, SLOW_FITS, {}) for world in LEARNED),
        (World("bernoulli", 100, slopes=5, prior="Lasso"), SLOW_FITS, {}),
        (LEARNED[0], SLOW_FITS, alone("Gibbs sampling of the learned scales", 4, 250)),
    ],
    "nuts": [(World(name, 1200, slopes=300, stacked=True), 5, SHORT_NUTS) for name in FAMILIES],
}


def rank_rows(cases: list[Case], share: float) -> Iterator[tuple[list[Any], bool]]:
    yield ["model", "rows", "fits", "samplers", "unconverged", "sd ratio", "worst z", "planted in one", "in all"], True
    for world, replications, options in cases:
        count = max(round(replications * share), 2)
        ranks = calibrate(world, count, seed=zlib.crc32(repr((world, options)).encode()), **options)
        samplers = ", ".join(f"{name} {times}" for name, times in ranks.samplers.most_common())
        figures = [f"{ranks.sd_ratio:.3f}", f"{ranks.worst:.1f}", f"{ranks.caught.sum()} of {len(ranks.caught)}"]
        figures.append("caught" if ranks.caught_together else "missed")
        unconverged = "not checked" if options.get("short") else ranks.unconverged
        yield [world.label, world.rows, count, samplers, unconverged, *figures], ranks.worst < LIMIT


def agreement_rows(share: float) -> Iterator[tuple[list[Any], bool]]:
    yield ["model", "priors", "sampler", "worst z", "ratio of 90% widths"], True
    flat = {"prior": bg.Flat(), "intercept_prior": bg.Flat()}
    cases = [(World(name, 25), "default", {}) for name in FAMILIES] + [
        (World(name, 60), "flat", flat) for name in FAMILIES
    ]
    cases += [(world, "default", {}) for world in [*(replace(each, rows=25) for each in OTHER_LINKS), *GROUPS]]
    cases += [(world, "learned", {"prior": world.priors["prior"]}) for world in LEARNED]
    for number, (world, label, priors) in enumerate(cases):
        data = world.draw(np.random.default_rng(number))[1]
        options = world.model | priors | {"draws": max(round(10_000 * share), 1000), "seed": number}
        fast, nuts = (bg.fit(world.formula, data, sampler=sampler, **options) for sampler in ("auto", "nuts"))
        found = agreement(fast, nuts)
        widths = f"{found.width_ratios.min():.3f} to {found.width_ratios.max():.3f}"
        yield [world.label, label, fast.algorithm, f"{found.worst:.1f}", widths], found.worst < LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, "agreement"], help="by default, all")
    parser.add_argument("--share", type=float, default=1.0, help="of the full number of replications")
    arguments, passed = parser.parse_args(), True
    for part in arguments.parts or [*PARTS, "agreement"]:
        print(f"\n## {part}\n")
        rows = rank_rows(PARTS[part], arguments.share) if part in PARTS else agreement_rows(arguments.share)
        for number, (cells, ok) in enumerate(rows):
            texts = [str(cell).replace("|", "\\|") for cell in cells]
            print(f"| {' | '.join(texts)} |" + " FAILED" * (not ok), flush=True)
            if not number:
                print("|" + "---|" * len(cells))
            passed &= ok
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
