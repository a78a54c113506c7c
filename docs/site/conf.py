"""Sphinx's settings. The site loads nothing from the network, and works when it is opened as a file."""

import inspect
import tomllib
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

ROOT = Path(__file__).resolve().parents[2]
COLON = "\N{MODIFIER LETTER COLON}"

project = "bayesglm"
release = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: curly quotes around "mle" could not be pasted into code
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"  # the tests fail on the package's own warnings

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"bayesglm {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_show_copyright = False
html_copy_source = False
copybutton_exclude = ".linenos, .gp, .go"


def write_mathml(translator, node):
    """Browsers draw MathML themselves, where MathJax would have to be fetched."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext().replace("{aligned}", "{align*}"), display=display))
    raise nodes.SkipNode


def documented_signature(app, kind, name, thing, options, signature, returns):
    """A class shows only the arguments that its docstring describes. The package itself sets the others."""
    if kind != "class":
        return None
    described = inspect.cleandoc(thing.__doc__ or "").partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    names = {each for line in described.splitlines() for each in line.split(", ")}
    kept = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
    kept = [each for each in kept if each.name in names]
    return str(inspect.Signature(kept)) if kept else "", None


def hide_colon(app, kind, name, thing, options, lines):
    """Napoleon would read whatever stands before a colon in an attribute's summary as its type."""
    if kind in ("attribute", "property") and lines:
        lines[0] = lines[0].replace(":", COLON)


def restore_colon(app, kind, name, thing, options, lines):
    lines[:] = [line.replace(COLON, ":") for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", hide_colon, priority=400)
    app.connect("autodoc-process-docstring", restore_colon, priority=600)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("autodoc-process-signature", documented_signature)
