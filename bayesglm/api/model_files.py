"""Models written as TOML files, the ready-made ones among them, and `run`."""

import ast
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayesglm import datasets, families, priors
from bayesglm.api.fitted import Fit
from bayesglm.api.fitting import fit
from bayesglm.api.questions import ARGUMENTS, Question, read_questions
from bayesglm.arguments import FOREIGN_ARGUMENTS
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.formula.parsing import formula_text
from bayesglm.inference.sandwich import Clustered
from bayesglm.storage.atomic import PathLike, local_path
from bayesglm.storage.priors import PUBLIC_ARGUMENTS

PACKAGE = Path(__file__).parents[1]
READY_MADE = PACKAGE / "models" if (PACKAGE / "models").is_dir() else PACKAGE.parent / "models"
"""Inside the package once it is installed from a wheel, and beside it in a checkout."""
MAX_CHARACTERS = 2**20

OPTIONS: dict[str, tuple[type, str]] = {
    "family": (str, "the response's distribution, such as poisson or 'tweedie(1.5)' (default: gaussian)"),
    "link": (str, "such as log or probit (default: the family's own)"),
    "method": (str, "mcmc (the default), map, mle or reml"),
    "prior": (str, "for the slopes, such as 'Ridge(0.1)'; or, repeated, for single terms: 'x=Normal(0, 1)'"),
    "intercept_prior": (str, "for the intercept at the predictors' means"),
    "aux_prior": (str, "for the family's own parameter, such as sigma; or, repeated, by name: 'nu=Gamma(2, 0.1)'"),
    "group_prior": (str, "for each group standard deviation"),
    "dispersion": (float, "a known dispersion, which is then not estimated"),
    "weights": (str, "the column of weights, which divide the variance"),
    "frequency": (str, "the column that says how many times each row occurred"),
    "missing": (str, "drop (the default) leaves out incomplete rows; impute draws the missing predictors"),
    "imputations": (int, "how many times to impute (default: 20)"),
    "draws": (int, "kept in each chain (default: 1000)"),
    "chains": (int, "(default: 4)"),
    "seed": (int, "one seed gives one result"),
    "sampler": (str, "auto (the default) or nuts"),
    "optimizer": (str, "for mle and map: newton (the default), gradient or sgd"),
    "learning_rate": (float, "for gradient and sgd"),
    "epochs": (int, "the most passes of gradient and sgd"),
    "covariance": (str, "robust standard errors for mle: HC0 to HC3"),
    "cluster": (str, "the column by which the standard errors of mle are clustered"),
}
"""The arguments of `fit` that can be written as text, in a model file or on the command line."""
KEY_TYPES = dict.fromkeys(("description", "formula", "data", "dataset"), str) | {k: v[0] for k, v in OPTIONS.items()}
BY_NAME = ("prior", "aux_prior", "group_prior")
"""The options that may also be a table of priors by name."""
TYPE_NAMES = {str: "text in quotes", int: "a whole number, without quotes", float: "a number, without quotes"}


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: str
    formula: str
    data_files: list[Path]
    dataset: str | None
    arguments: dict[str, Any]
    questions: list[Question]

    def data(self) -> Any:
        if self.dataset is None and not self.data_files:
            raise BayesGLMError(f"'{self.path}' names no data. Add data = \"file.csv\" to it, or pass the data.")
        if self.dataset is not None:
            return datasets.TABLES[self.dataset]()
        return self.data_files if len(self.data_files) > 1 else self.data_files[0]


def run(model: PathLike, data: Any = None, **arguments: Any) -> Fit:
    """Fit a ready-made model, or the one in a TOML file.

    Parameters
    ----------
    model
        A ready-made model's name, such as "lasso", or a file's path.
    data
        A table, in place of the file's.
    **arguments
        Any other arguments of `fit`, in place of the file's.

    Returns
    -------
    Fit

    Examples
    --------
    >>> bg.run("poisson", method="mle").family.name
    'poisson'
    """
    found = read_model_file(model)
    arguments = {"formula": found.formula} | found.arguments | arguments
    return fit(data=found.data() if data is None else data, **arguments)


def ready_made() -> dict[str, Path]:
    return {path.stem: path for path in sorted(READY_MADE.glob("*.toml"))}


def read_model_file(model: PathLike) -> ModelFile:
    """A path in the file is relative to the file."""
    known = ready_made()
    path = known[model] if isinstance(model, str) and model in known else local_path(model)
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS + 1)
        return _model_file(path, _keys(content))
    except FileNotFoundError:
        advice = "" if path.suffix else f" {suggestion(model, known)}"
        raise BayesGLMError(f"There is no model file or ready-made model '{model}'.{advice}") from None
    except UnicodeDecodeError:
        raise BayesGLMError(f"The model file '{model}' is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BayesGLMError(f"Cannot read '{model}': {error.strerror or error}.") from error
    except BayesGLMError as error:
        raise BayesGLMError(f"In the model file '{model}': {error}") from None


def _keys(content: str) -> dict[str, Any]:
    if len(content) > MAX_CHARACTERS:
        raise BayesGLMError("it is larger than 1 MB, so it is hardly a model. Pass a TOML file.")
    try:
        # Composed accents, as in the headers of data files.
        return tomllib.loads(unicodedata.normalize("NFC", content))
    except (ValueError, RecursionError) as error:
        raise BayesGLMError(
            f'it is not valid TOML. {error}. Write each line as key = "text", in straight quotes and with / in '
            "paths, or as key = 12."
        ) from None


def _model_file(path: Path, keys: dict[str, Any]) -> ModelFile:
    questions, keys = read_questions(keys, path.parent), {k: v for k, v in keys.items() if k not in ARGUMENTS}
    if isinstance(parts := keys.get("formula"), list) and parts and all(isinstance(part, str) for part in parts):
        keys = keys | {"formula": formula_text(parts)}
    for key, value in keys.items():
        if key not in KEY_TYPES:
            advice = FOREIGN_ARGUMENTS.get(key) or suggestion(key, [*KEY_TYPES, *ARGUMENTS], 50)
            raise BayesGLMError(f"the key '{key}' is unknown. {advice}")
        kind = KEY_TYPES[key]
        if key == "data" and isinstance(value, list) and all(isinstance(each, str) for each in value):
            continue
        if (
            type(value) is not kind
            and not (key in BY_NAME and type(value) is dict)
            and (kind, type(value)) != (float, int)
        ):
            raise BayesGLMError(f"{key} must be {TYPE_NAMES[kind]}, not {value!r}.")
    if "formula" not in keys:
        raise BayesGLMError('there is no formula. Add a line such as formula = "y ~ x".')
    if "data" in keys and "dataset" in keys:
        raise BayesGLMError("give data (a file) or dataset (a simulated table), not both.")
    if (dataset := keys.get("dataset")) is not None and dataset not in datasets.TABLES:
        raise BayesGLMError(
            f"there is no simulated table '{dataset}'. {suggestion(dataset, datasets.TABLES)} For a file, write data =."
        )
    names = [keys["data"]] if isinstance(keys.get("data"), str) else keys.get("data", [])
    data_files = [path.parent / local_path(name) for name in names]
    arguments = fit_arguments({key: value for key, value in keys.items() if key in OPTIONS})
    return ModelFile(path, keys.get("description", ""), keys["formula"], data_files, dataset, arguments, questions)


def fit_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """`OPTIONS` as `fit` takes them."""
    arguments = {key: _priors(key, value) if key.endswith("prior") else value for key, value in options.items()}
    arguments |= {key: arguments[key].strip().lower() for key in ("family", "link", "method") if key in arguments}
    name, bracket, rest = (part.strip() for part in arguments.get("family", "").partition("("))
    if bracket and name != families.Tweedie.name and (rest != ")" or name not in families.BUILT_IN):
        raise families.unknown(arguments["family"])
    if bracket:
        arguments["family"] = _construct(arguments["family"], "family", families.BUILT_IN, "tweedie(1.5)")
    if "cluster" in arguments:
        if "covariance" in arguments:
            raise BayesGLMError("Give covariance or cluster, not both.")
        arguments["covariance"] = Clustered(arguments.pop("cluster"))
    return arguments


def _priors(key: str, written: Any) -> Any:
    if isinstance(written, str):
        return _construct(written, "prior", {name: getattr(priors, name) for name in PUBLIC_ARGUMENTS}, "Normal(0, 1)")
    if misplaced := [name for name, value in written.items() if not isinstance(value, str)]:
        raise BayesGLMError(
            f'under [{key}], each line is a term and its prior, as in "log(x)" = "Normal(0, 1)", unlike '
            f"{listing(misplaced)}. Put other keys above [{key}], and odd names in quotes."
        )
    # Text has no objects, so terms whose penalties are equal share one.
    built = {name: _priors(key, value) for name, value in written.items()}
    shared = {prior: prior for prior in built.values()}
    return {name: shared[prior] for name, prior in built.items()}


def _construct(text: str, what: str, known: Mapping[str, Callable[..., Any]], example: str) -> Any:
    """A call such as `Ridge(0.1, standardize=True)`, of a known name with literal arguments. Nothing is evaluated."""
    name, bracket, rest = text.partition("(")
    constructor = {key.lower(): value for key, value in known.items()}.get(name.strip().lower())
    if constructor is None:
        raise BayesGLMError(f"Unknown {what} '{text}'. {suggestion(name.strip(), known)}")
    unreadable = f"Cannot read the {what} '{text}'. Write a name and numbers, as in '{example}'."
    try:
        call = ast.parse(f"f({rest.strip() if bracket else ')'}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise BayesGLMError(unreadable)
        return constructor(*map(_literal, call.args), **{str(word.arg): _literal(word.value) for word in call.keywords})
    except BayesGLMError:
        raise
    except SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError:
        raise BayesGLMError(unreadable) from None


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id.lower() in ("true", "false"):
        return node.id.lower() == "true"
    if not isinstance(value := ast.literal_eval(node), int | float | None):
        raise ValueError(value)
    return value
