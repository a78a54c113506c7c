"""The scripts and notebooks in examples/ run cleanly, and each figure shows exactly once."""

import re
import runpy
import sys
from contextlib import closing
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from jupyter_core.utils import ensure_event_loop
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

EXAMPLES = Path(__file__).parent.parent / "examples"
NOTEBOOKS = sorted(EXAMPLES.glob("*.ipynb"))
DRAWS_A_FIGURE = re.compile(r"\.plot(_\w+)?\(|plt\.subplots\(")
FRESH_START = "%reset -f\nimport warnings\nwarnings.simplefilter('error', UserWarning)\ndel warnings"


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    """One kernel serves every notebook, as its imports take longer than they do."""
    folder = tmp_path_factory.mktemp("notebooks")
    client = NotebookClient(new_notebook(), kernel_name="python3", resources={"metadata": {"path": folder}})

    def run(cells):
        client.nb = new_notebook(cells=[new_code_cell(FRESH_START), *cells])
        for position, cell in enumerate(client.nb.cells):
            client.execute_cell(cell, position)
        return [cell for cell in client.nb.cells[1:] if cell.cell_type == "code"]

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        with closing(ensure_event_loop()), client.setup_kernel():
            yield run


def pictures(cell):
    return sum("image/png" in output.get("data", {}) for output in cell.outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_each_figure_once(path, execute):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for cell in execute(notebook.cells):
        assert pictures(cell) == bool(DRAWS_A_FIGURE.search(cell.source) or "plt.show" in cell.source), cell.source
        assert not any("Warning" in output.get("text", "") for output in cell.outputs), cell.source


def test_a_figure_shows_once_however_it_is_called(execute):
    expected = {
        "import bayesglm as bg\nfit = bg.fit('Sales ~ TV', bg.datasets.advertising(), seed=1)": 0,
        "fit.plot_trace()": 1,
        "fit.plot_pair();": 1,
        "figure = fit.plot_prior_posterior()": 1,
        "figure": 1,
        "display(fit.plot_fit())": 1,
        "fit.plot_fit()\nfit.plot_forest()": 2,
        "figure = fit.plot_fit()\nfigure.savefig('fit.png')\nfigure": 1,
    }
    assert {cell.source: pictures(cell) for cell in execute(list(map(new_code_cell, expected)))} == expected


SCRIPTS = {
    "advertising": ([], ["converged", "Predictive distribution of Sales", "lasso MAP"], []),
    "map_vs_mle": ([], ["Lasso path", "On new rows"], ["lasso_path.png"]),
    "readme_figure": (["figure.png"], [], ["figure.png"]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_prints_and_writes_what_it_says(path, tmp_path, monkeypatch, capsys):
    arguments, phrases, files = SCRIPTS[path.stem]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [path.name, *arguments])
    with plt.rc_context():
        runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    printed = capsys.readouterr().out
    assert [phrase for phrase in phrases if phrase not in printed] == []
    assert [file.name for file in tmp_path.iterdir()] == files
