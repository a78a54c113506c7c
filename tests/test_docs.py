import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayesglm as bg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples/tutorial.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if CODE.search(page.read_text())], ids=lambda page: page.name)
def test_every_code_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in CODE.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback gives the page's own line
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    names = [*bg.__all__, *(name for name in dir(bg.Fit) if not name.startswith("_") and name != "page")]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
