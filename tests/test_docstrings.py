"""Every public name has a NumPy-style docstring, whose example runs and prints what it says."""

import doctest
import inspect
import re
from functools import cached_property
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayesglm as bg
from bayesglm import sklearn
from bayesglm.api.comparison import Comparison
from bayesglm.api.paths import Path as PenaltyPath
from bayesglm.checks.assumptions import Assumptions
from bayesglm.checks.diagnosis import Diagnosis
from bayesglm.results.predictive import Predictive
from bayesglm.results.survival import Survival

DOCS = Path(__file__).parent.parent / "docs"
RESULTS = (bg.Fit, Comparison, PenaltyPath, Predictive, Assumptions, Diagnosis, Survival)
"""What calls return. Users do not construct these, so their constructors' arguments are not documented."""
ESTIMATORS = tuple(getattr(sklearn, name) for name in sklearn.__all__)
MATHEMATICS = ("T", "a", "b", "c", "theta", "mean", "variance", "canonical_link")
SET_BY_FIT = {"chosen_link", "levels", "trials_in_weights"}
"""The fields that every family has, and that `fit` fills in."""
FOR_BUILT_IN_FAMILIES = {"width", "least", "prior_on_root", "limit", "spike", "takes_formula", "may_vanish", "reported"}
"""Fields of `Parameter`."""


def members(owner):
    """The public methods and properties that the package defines, but for the `page` that a result displays."""
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        function = getattr(member, "fget", None) or (member.func if isinstance(member, cached_property) else member)
        is_ours = inspect.isfunction(function) and inspect.unwrap(function).__module__.startswith("bayesglm")
        if is_ours and not name.startswith("_") and name != "page":
            yield f"{owner.__name__}.{name}", function


def public_names():
    names = {name: value for name in bg.__all__ if not inspect.ismodule(value := getattr(bg, name))}
    names |= {f"datasets.{name}": table for name, table in bg.datasets.TABLES.items()}
    for name, value in vars(bg.families).items():
        if name in ("from_cumulant", "Parameter") or (inspect.isclass(value) and issubclass(value, bg.families.Family)):
            names[f"families.{name}"] = value
    names |= {f"ExponentialFamily.{name}": getattr(bg.families.ExponentialFamily, name) for name in MATHEMATICS}
    for owner in (*RESULTS, *ESTIMATORS):
        names |= {owner.__name__: owner, **dict(members(owner))}
    return names


NAMES = public_names()


def sections(thing):
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(thing.__doc__ or "") + "\n", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def arguments(thing):
    if thing in RESULTS or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return set()
    hidden = FOR_BUILT_IN_FAMILIES if thing is bg.families.Parameter else SET_BY_FIT if inspect.isclass(thing) else ()
    return set(inspect.signature(thing).parameters) - {"self", *hidden}


@pytest.fixture(scope="module")
def shared():
    """The names that the reference says the examples share."""
    namespace = {}
    exec(
        re.search(r"^```python\n(.*?)^```", (DOCS / "reference.md").read_text(), re.DOTALL | re.MULTILINE)[1], namespace
    )
    return namespace


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_has_every_argument_and_its_result(name):
    found = sections(NAMES[name])
    entries = re.findall(r"^\S.*", found.get("Parameters", ""), re.MULTILINE)
    assert {each.strip("* ") for entry in entries for each in entry.split(",")} == arguments(NAMES[name])
    assert inspect.isclass(NAMES[name]) or found.get("Returns", "").strip()


@pytest.mark.parametrize("name", NAMES)
def test_an_example_prints_what_it_says(name, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(sections(NAMES[name]).get("Examples", ""), shared, name, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example, out=report.append
    )
    plt.close("all")
    assert result.attempted and not result.failed, "".join(report) or "There is no example."
