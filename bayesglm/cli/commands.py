"""What each command does."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesglm.api.comparison import compare
from bayesglm.api.fitted import Fit
from bayesglm.api.fitting import fit
from bayesglm.api.loading import load
from bayesglm.api.model_files import read_model_file, ready_made
from bayesglm.api.questions import ARGUMENTS
from bayesglm.cli.arguments import given_fit_arguments
from bayesglm.cli.predictions import Request, write_predictions
from bayesglm.cli.questions import ask
from bayesglm.cli.report import report
from bayesglm.cli.sources import training_source
from bayesglm.cli.streams import require_safe_outputs
from bayesglm.errors import BayesGLMError
from bayesglm.results.answers import in_full
from bayesglm.storage.atomic import PathLike, replacing


def _fit(arguments: Namespace) -> None:
    data = arguments.data if len(arguments.data) > 1 else arguments.data[0]
    _fit_and_deliver(arguments, arguments.formula, data, {}, [], "")


def _update(arguments: Namespace) -> None:
    require_safe_outputs({"--save": arguments.save}, [arguments.fit, arguments.data])
    result = load(arguments.fit).update(arguments.data, seed=arguments.seed)
    if arguments.save is not None:
        result.save(arguments.save)
    print(result)


def _compare(arguments: Namespace) -> None:
    print(compare({path: load(path) for path in arguments.fits}, arguments.data, evidence=arguments.evidence))


def _run(arguments: Namespace) -> None:
    model = read_model_file(arguments.model)
    data = model.data() if arguments.data is None else arguments.data
    formula = model.formula if arguments.formula is None else arguments.formula
    heading = model.description if arguments.data is None and arguments.formula is None else ""
    if isinstance(data, pd.DataFrame):
        heading = f"{heading} (simulated data)" if heading else "Simulated data"
    inputs: list[PathLike] = [model.path, *model.data_files]
    inputs += [new for question in model.questions if isinstance(new := question.arguments.get("new"), Path)]
    result = _fit_and_deliver(arguments, formula, data, model.arguments, inputs, heading)
    for question in model.questions:
        print(f"\n{question.method.replace('_', ' ').capitalize()}\n{in_full(question.answer(result))}")


def _fit_and_deliver(
    arguments: Namespace, formula: str, data: Any, defaults: dict[str, Any], inputs: list[PathLike], heading: str
) -> Fit:
    if arguments.no_rows and arguments.save is None:
        raise BayesGLMError("--no-rows applies to the file that --save writes. Add --save FIT.nc.")
    options = defaults | given_fit_arguments(arguments)
    is_file = not isinstance(data, pd.DataFrame | list)
    inputs = inputs + (data if isinstance(data, list) else [data] * is_file)
    require_safe_outputs({"--save": arguments.save, "--report": arguments.report}, inputs)
    result = fit(formula, training_source(data, formula, arguments.dask) if is_file else data, **options)
    # The files come first, so that a closed pipe cannot cost them.
    try:
        if arguments.save is not None:
            result.save(arguments.save, rows=False if arguments.no_rows else None)
        _write_report(result, arguments.report, heading)
    except BayesGLMError:
        print(result)
        raise
    print(f"{heading}\n\n{result}".lstrip())
    return result


def _write_report(result: Fit, path: str | None, heading: str) -> None:
    if path is not None:
        page = report(result, heading)
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))


def _show(arguments: Namespace) -> None:
    require_safe_outputs({"--report": arguments.report}, [arguments.fit])
    result = load(arguments.fit)
    _write_report(result, arguments.report, "")
    print(result)


def _predict(arguments: Namespace) -> None:
    require_safe_outputs({"--output": arguments.output}, [arguments.fit, arguments.data])
    trials = int(arguments.trials) if (arguments.trials or "").isdecimal() else arguments.trials
    request = Request(
        arguments.keep, arguments.interval, trials, arguments.weights, not arguments.no_groups, arguments.outcome
    )
    result = load(arguments.fit)
    if arguments.output is None:
        write_predictions(result, arguments.data, request, sys.stdout.buffer)
        return
    with replacing(arguments.output) as file:
        write_predictions(result, arguments.data, request, file)


def _models(arguments: Namespace) -> None:
    if arguments.model is not None:
        print(read_model_file(arguments.model).path.read_text(encoding="utf-8-sig"), end="")
        return
    names = ready_made()
    for name in names:
        print(name.ljust(max(map(len, names)) + 1), read_model_file(name).description)
    print(
        "\nEach runs on simulated data: bayesglm run NAME. To start a file of your own: bayesglm models NAME > my.toml"
    )


COMMANDS = {
    "fit": _fit,
    "run": _run,
    "predict": _predict,
    "show": _show,
    "update": _update,
    "compare": _compare,
    "models": _models,
} | dict.fromkeys(ARGUMENTS, ask)
