"""A fit as one HTML page, which needs no other file, no script and no network."""

import base64
import html
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import pandas as pd

from bayesglm.api.fitted import Fit
from bayesglm.errors import BayesGLMError, BayesGLMWarning
from bayesglm.results.columns import explanatory
from bayesglm.results.page import MAX_ROWS, Displayed, Page
from bayesglm.runtime import Progress

type Part = tuple[str, Callable[[], Any]]
"""A caption, and what makes the table or figure."""

MAX_CURVES = 6
MAX_TRACES = 6
MAX_DENSITIES = 12
DOTS_AN_INCH = 140
HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body{font:15px/1.45 system-ui,sans-serif;color:#222;background:#fff;max-width:66rem;margin:2rem auto;padding:0 1rem}
h1{font-size:1.45rem;margin-bottom:.3rem;overflow-wrap:anywhere}
h2{font-size:1.2rem;margin-top:2.2rem;border-bottom:1px solid #ccc}h4{margin:1rem 0 .3rem}
nav a{margin-right:1.2rem;color:#2166ac}.bayesglm{overflow-x:auto}
figure{display:inline-block;vertical-align:top;margin:.6rem 1rem .6rem 0;max-width:100%}img{max-width:100%}
figcaption,.absent{color:#666}figcaption{width:0;min-width:100%}.warning{color:#c0392b}
</style>"""


def report(fit: Fit, description: str = "") -> str:
    import matplotlib

    matplotlib.use("agg")
    sections = {
        "Summary": list(_summary(fit)),
        "Diagnostics": list(_diagnostics(fit)),
        "Checks": list(_checks(fit)),
        "Plots": list(_plots(fit)),
    }
    title = html.escape(fit.page().facts["Formula"])
    lines = [HEAD, f"<title>{title}</title></head><body><h1>{title}</h1><p>{html.escape(description)}</p><nav>"]
    lines += [*(f'<a href="#{name}">{name}</a>' for name in sections), "</nav>"]
    with Progress("Writing the report", sum(map(len, sections.values()))) as progress:
        for name, parts in sections.items():
            lines.append(f'<h2 id="{name}">{name}</h2>')
            for caption, make in parts:
                lines.append(_rendered(caption, make))
                progress.advance()
    return "\n".join([*lines, "</body></html>\n"])


def _summary(fit: Fit) -> Iterator[Part]:
    yield "Summary", lambda: fit
    if len(fit.params) > MAX_ROWS:
        table, step = fit.summary(), MAX_ROWS
        for start in range(0, len(table), step):
            rows = table.iloc[start : start + step]
            yield f"Parameters {start + 1:,} to {start + len(rows):,} of {len(table):,}", partial(rows.copy, False)


def _diagnostics(fit: Fit) -> Iterator[Part]:
    yield "Convergence", fit.diagnose
    if fit.method == "mcmc":
        slowest = fit.summary()["ess_bulk"].nsmallest(MAX_TRACES).index
        names = [name for name in fit.params.index if name in slowest]
        which = ", for the parameters with the fewest effective draws" * (len(fit.params) > MAX_TRACES)
        yield f"Each chain's density and path{which}", partial(fit.plot_trace, names)


def _checks(fit: Fit) -> Iterator[Part]:
    yield "Assumptions", fit.check_assumptions
    yield "The assumptions, plotted", fit.plot_assumptions
    yield "Scores on the training rows", lambda: fit.score().to_frame("").T
    if fit.method == "mcmc" and not fit._estimate.pooling:
        yield "Leave-one-out cross-validation", partial(_loo, fit)
    yield "The responses beside data simulated from the fit", fit.plot_ppc


def _loo(fit: Fit) -> pd.DataFrame:
    found = fit.loo()
    unreliable = int((found.pareto_k > found.good_k).sum())
    columns = {"elpd": found.elpd, "its se": found.se, "effective parameters": found.p, "unreliable rows": unreliable}
    return pd.DataFrame(columns, [""])


def _plots(fit: Fit) -> Iterator[Part]:
    schema = fit._model.schema
    if any(name.rpartition("|")[2] != "Intercept" for name in fit.coef.index):
        yield "The slopes and their intervals", fit.plot_forest
    if fit._model.curves:
        yield "The smooths and monotone effects", fit.plot_smooths
    if schema.timeline and len(fit.family.levels) <= 2:
        yield "The series, and its predictions", fit.plot_forecast
    if fit.method == "mcmc":
        which = f", of the first {MAX_DENSITIES} parameters" * (len(fit.params) > MAX_DENSITIES)
        yield f"Posterior densities{which}", partial(fit.plot_posterior, list(fit.params.index[:MAX_DENSITIES]))
    for name in dict.fromkeys(group.name for group in schema.groups):
        yield f"The effects of each level of {name}", partial(fit.plot_groups, name)
    if fit.family.follow_up is not None and fit.family.support == "positive":
        yield "Survival", fit.survival
        yield "The survival curve, beside that of the times alone", fit.plot_survival
    columns = explanatory(schema)
    which = f" (one of the first {MAX_CURVES} predictors)" * (len(columns) > MAX_CURVES)
    # Left where they are, the points would scatter beyond the bands by the other predictors' effects.
    adjust = len(columns) > 1 and not fit.family.discrete
    for name in columns[:MAX_CURVES]:
        yield f"The fit against {name}{which}", partial(fit.plot_fit, name, adjust=adjust)


def _rendered(caption: str, make: Callable[[], Any]) -> str:
    """What does not apply to this fit gives way to the reason. A warning stands beside its cause."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BayesGLMWarning)
        try:
            content = _as_html(caption, make())
        except BayesGLMError as error:
            content = f'<p class="absent">{html.escape(f"{caption}: not available. {error}")}</p>'
    messages = dict.fromkeys(str(warning.message) for warning in caught if issubclass(warning.category, UserWarning))
    return content + "".join(f'<p class="warning">{html.escape(message)}</p>' for message in messages)


def _as_html(caption: str, made: Any) -> str:
    if isinstance(made, Displayed):
        return made.page().html()
    if isinstance(made, pd.DataFrame):
        return Page(caption, tables={"": made}).html()
    made.savefig(png := BytesIO(), format="png", dpi=DOTS_AN_INCH, metadata={"Software": None})
    source, text = base64.b64encode(png.getvalue()).decode(), html.escape(caption)
    image = f'<img alt="{text}" width="{made.get_figwidth() * 74:.0f}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{text}</figcaption></figure>"
