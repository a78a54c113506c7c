"""The commands that put a question to a saved fit, such as means, effects and loo."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from bayesglm.api.fitted import Fit
from bayesglm.api.loading import load
from bayesglm.api.questions import ARGUMENTS, Question
from bayesglm.cli.predictions import write_csv
from bayesglm.cli.streams import require_safe_outputs
from bayesglm.data.columns import PLAIN_NUMBER
from bayesglm.errors import BayesGLMError, listing
from bayesglm.results.answers import in_full
from bayesglm.results.outcomes import OUTCOMES
from bayesglm.results.scales import SCALES
from bayesglm.storage.atomic import replacing

FIGURE_FORMATS = ("png", "pdf", "svg")


def add_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    parsers = {
        "means": command("means", "average a saved fit's predictions, by subgroup or with columns set"),
        "effects": command("effects", "give a saved fit's average effects, as differences or ratios"),
        "hypothesis": command("hypothesis", "weigh claims about a saved fit's parameters"),
        "anova": command("anova", "test each term of a saved maximum likelihood fit"),
        "loo": command("loo", "cross-validate a saved fit, one row at a time"),
        "kfold": command("kfold", "cross-validate a saved fit by refitting, in random folds or by whole groups"),
        "log_evidence": command("log_evidence", "give a saved fit's log marginal likelihood"),
    }
    for parser in parsers.values():
        parser.add_argument("fit", metavar="FIT", help="a file that --save wrote")
        parser.add_argument("--output", metavar="FILE.csv", help="also write the table here")
    parsers["loo"].add_argument("--budget", type=float, metavar="SECONDS", help="for refitting rows (default: 10)")
    parsers["kfold"].add_argument("--folds", type=_folds, metavar="N_OR_COLUMN", help="(default: 10)")
    for name in ("loo", "kfold", "log_evidence"):
        parsers[name].add_argument("--seed", type=int, help="(default: 0)")
    add = parsers["hypothesis"].add_argument
    add("expressions", nargs="+", metavar="CLAIM", help="in single quotes, such as 'a > 2 * b'")
    add("--rope", type=float, nargs=2, metavar=("LOW", "HIGH"), help="a region of practical equivalence")
    add = parsers["effects"].add_argument
    add("name", nargs="?", metavar="COLUMN", help="(default: each predictor)")
    add("--values", metavar="A,B", help="values of the column, each set against the first")
    add("--scale", choices=SCALES, help="(default: difference)")
    add("--pairwise", action="store_true", help="compare every pair")
    add("--between", action="store_true", help="compare the subgroups' effects")
    for name in ("means", "effects"):
        add = parsers[name].add_argument
        add("--data", dest="new", metavar="FILE", help="the rows to average over (default: the training rows)")
        add("--by", action="append", metavar="COLUMN", help="an answer for each of its values; repeatable")
        add("--at", action="append", metavar="COLUMN=A,B", help="set every row to each value; repeatable")
        add("--weights", metavar="COLUMN", help="how much each row counts")
        add("--frequency", metavar="COLUMN", help="how many times each row occurred")
        add("--groups", action=argparse.BooleanOptionalAction, help="keep to the rows' own groups, or zero them")
        add("--balanced", action="store_true", help="weigh the factors' levels equally, with numbers at their means")
        add("--outcome", choices=OUTCOMES, help="(default: response)")
        add("--plot", metavar="FIGURE.png", help="also draw it, as PNG, PDF or SVG")
    for name in ("means", "effects", "hypothesis"):
        parsers[name].add_argument("--prob", type=float, help="of the intervals (default: 0.95)")


def _folds(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def ask(arguments: argparse.Namespace) -> None:
    method, plot = arguments.command, getattr(arguments, "plot", None)
    given = {name: value for name in ARGUMENTS[method] if (value := getattr(arguments, name)) is not None}
    inputs = [arguments.fit, *filter(None, [given.get("new")])]
    require_safe_outputs({"--output": arguments.output, "--plot": plot}, inputs)
    if plot is not None and (kind := Path(plot).suffix[1:].lower()) not in FIGURE_FORMATS:
        raise BayesGLMError(f"--plot must name a file that ends in one of {listing(FIGURE_FORMATS)}, not '{plot}'.")
    fit = load(arguments.fit)
    if "values" in given:
        given["values"] = _values(fit, given.get("name", ""), given["values"])
    if "at" in given:
        given["at"] = dict(_setting(fit, text) for text in given["at"])
    table = Question(method, given).answer(fit)
    if arguments.output is not None:
        keys = table.index.to_frame(index=False)
        names = [name or ("rows" if method == "means" else "term") for name in table.index.names]
        cells = pd.concat([keys.set_axis(names, axis=1), table.reset_index(drop=True)], axis=1)
        with replacing(arguments.output) as file:
            write_csv(cells.items(), file, header=True)
    if plot is not None:
        figure = getattr(fit, f"plot_{method}")(**given)
        with replacing(plot) as file:
            figure.savefig(file, format=kind, dpi=200)
    print(in_full(table))


def _setting(fit: Fit, text: str) -> tuple[str, Any]:
    name, equals, written = text.partition("=")
    if not equals:
        raise BayesGLMError(f"--at takes a column and its values, as in age=20,40, not '{text}'.")
    values = _values(fit, name.strip(), written)
    return name.strip(), values if len(values) > 1 else values[0]


def _values(fit: Fit, name: str, text: str) -> list[Any]:
    """Numbers and truth values, unless the column held text."""
    words: list[Any] = [word.strip() for word in text.split(",")]
    if fit._model.schema.kinds.get(name) == "labels":
        return words
    truths = {"true": True, "false": False}
    return [pd.to_numeric(word) if PLAIN_NUMBER.fullmatch(word) else truths.get(word.lower(), word) for word in words]
