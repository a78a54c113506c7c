"""Race bayesglm beside its peers and print a Markdown table for each suite."""

import argparse
import shutil
import sys
from dataclasses import replace

from benchmarks import r_peers
from benchmarks.measure import settings
from benchmarks.races import Race
from benchmarks.report import print_header, print_suite
from benchmarks.suites import SUITES


def _available(race: Race, with_peers: bool, with_r: bool, without: list[str]) -> Race:
    peers = {
        name: job
        for name, job in race.peers.items()
        if name not in without and (with_r if job.function.__module__ == r_peers.__name__ else with_peers)
    }
    return replace(race, peers=peers)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these workloads")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="leave out these peers")
    parser.add_argument("--no-peers", action="store_true", help="measure bayesglm alone")
    parser.add_argument("--limit", type=float, default=150, help="seconds for a peer's timed call (150; 0 for none)")
    parser.add_argument("--smoke", action="store_true", help="check on few rows and draws that everything runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    suites = {title: list(SUITES[title]()) for title in arguments.suites or SUITES}
    names = dict.fromkeys(race.ours.workload.name for races in suites.values() for race in races)
    if unknown := set(arguments.only or ()) - set(names):
        parser.error(f"no workload {', '.join(sorted(unknown))} in these suites; choose from {', '.join(names)}")
    if not arguments.limit >= 0:
        parser.error("--limit cannot be negative")

    settings.limit, settings.smoke = arguments.limit, arguments.smoke
    with_peers = not arguments.no_peers
    with_r = with_peers and shutil.which("Rscript") is not None
    print_header(with_r)
    if with_peers and not with_r:
        print("\nRscript is not on PATH: rstanarm, MCMCpack and glmnet are skipped, and the ratios leave them out.")
    if arguments.smoke:
        print("\nThis is a smoke run, on few rows and draws: its figures mean nothing.")
    succeeded = True
    for title, races in suites.items():
        chosen = [
            _available(race, with_peers, with_r, arguments.without)
            for race in races
            if race.ours.workload.name in (arguments.only or names) and (with_r or not race.needs_r)
        ]
        if chosen:
            succeeded &= print_suite(title, chosen)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
