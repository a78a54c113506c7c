"""The command's grammar and help."""

import argparse
import re
from typing import Any, NoReturn

from bayesglm.api.model_files import BY_NAME, OPTIONS, fit_arguments
from bayesglm.cli.questions import add_commands
from bayesglm.errors import BayesGLMError

TABLE = "a CSV, TSV, Excel or Parquet file, or a folder of Parquet files"
EXAMPLES = """examples:
  bayesglm run logistic --report report.html
  bayesglm fit 'claims ~ age + offset(log(years))' policies.csv --family poisson --save fit.nc
  bayesglm predict fit.nc new.csv --interval 0.9 > predictions.csv"""
TERM_AND_PRIOR = re.compile(r"(.+)=\s*(\w+\s*(?:\([^()]*\))?)\s*")
"""A term may hold equals signs, as in `bs(x, df=4)=Normal(0, 1)`, and so may a prior's arguments."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesglm: error: {message}. See '{self.prog} --help'.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print("bayesglm", version("bayesglm"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="bayesglm",
        description="Bayesian generalized linear models: MLE, MAP and an exact posterior from one formula.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        added.add_argument("--traceback", action="store_true", help="show where an error happened")
        return added

    fit = command("fit", "fit a formula to a table, and print the summary")
    fit.add_argument("formula", metavar="FORMULA", help="in single quotes, such as 'y ~ x + (1|g)'")
    fit.add_argument("data", metavar="FILE", nargs="+", help=f"{TABLE}; or several imputed tables, to pool")
    _add_fitting(fit)

    run = command("run", "fit a model file or a ready-made model, with any options in place of its own")
    run.add_argument("model", metavar="MODEL", help="a TOML file, or a name that 'bayesglm models' lists")
    run.add_argument("--data", metavar="FILE", help=TABLE)
    run.add_argument("--formula")
    _add_fitting(run)

    _add_predicting(command("predict", "write a saved fit's predictions as CSV, a line for each row of a table"))

    add_commands(command)

    update = command("update", "fit a saved fit's model to its own rows and some more, under the same priors")
    update.add_argument("fit", metavar="FIT", help="a file that --save wrote")
    update.add_argument("data", metavar="FILE", help=TABLE)
    update.add_argument("--seed", type=int, help="one seed gives one result")
    update.add_argument("--save", metavar="FIT.nc", help="save the new fit")

    compare = command("compare", "set saved fits side by side")
    compare.add_argument("fits", metavar="FIT", nargs="+", help="files that --save wrote")
    compare.add_argument("--data", metavar="FILE", help="held-out rows to score them on")
    compare.add_argument("--evidence", action="store_true", help="add Bayes factors")

    show = command("show", "print the summary of a saved fit")
    show.add_argument("fit", metavar="FIT", help="a file that --save wrote")
    _add_report(show)

    models = command("models", "list the ready-made models, or print the file of one")
    models.add_argument("model", metavar="NAME", nargs="?")
    return top


def _add_fitting(command: argparse.ArgumentParser) -> None:
    model = command.add_argument_group("the model")
    for name, (kind, purpose) in OPTIONS.items():
        action = "append" if name in BY_NAME else "store"
        model.add_argument(f"--{name.replace('_', '-')}", type=kind, action=action, help=purpose)
    files = command.add_argument_group("files")
    files.add_argument("--save", metavar="FIT.nc", help="save the fit, with its training rows")
    files.add_argument("--no-rows", action="store_true", help="leave the training rows out of the saved fit")
    _add_report(files)
    files.add_argument(
        "--dask",
        action=argparse.BooleanOptionalAction,
        help="read Parquet piece by piece, on each pass (default: where it would not fit in memory)",
    )


def _add_report(command: Any) -> None:
    command.add_argument("--report", metavar="REPORT.html", help="write one page of summary, checks and plots")


def _add_predicting(command: argparse.ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT", help="a file that --save wrote")
    command.add_argument("data", metavar="FILE", help=TABLE)
    command.add_argument("--interval", type=float, metavar="PROB", help="add intervals of this probability, as 0.95")
    command.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy a column as written; repeatable"
    )
    command.add_argument("--trials", metavar="N_OR_COLUMN", help="for the interval: trials, or a rate's exposure")
    command.add_argument("--weights", metavar="COLUMN", help="for the interval: weights, which divide the variance")
    command.add_argument("--no-groups", action="store_true", help="set every group effect to zero")
    command.add_argument(
        "--outcome", choices=("response", "original"), default="response", help="original undoes the log of log(y)"
    )
    command.add_argument("--output", metavar="FILE.csv", help="write here, and not to standard output")


def given_fit_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those on the command line, as `fit` takes them."""
    options = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    for name in options.keys() & BY_NAME:
        written = options[name]
        by_term = {found[1].strip(): found[2] for text in written if (found := TERM_AND_PRIOR.fullmatch(text))}
        if len(written) > 1 and len(by_term) < len(written):
            each = "all the slopes, or once for each term, as 'x=Normal(0, 1)'"
            each = each if name == "prior" else "all, or once for each name, as 'name=Exponential(1)'"
            raise BayesGLMError(f"Give --{name.replace('_', '-')} once for {each}.")
        options[name] = by_term or written[0]
    return fit_arguments(options)
