"""Build the manual into build/site. Any warning, such as a broken link or a failed example, fails the build."""

import logging
import os
import re
import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCE, SITE = ROOT / "build/site-source", ROOT / "build/site"
AS_NOTEBOOK = "---\nfile_format: mystnb\nkernelspec:\n  name: python3\n---\n"


def gather() -> None:
    """Lay the pages out as in the repository, so that one relative link works there and on the site."""
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE / "docs", ignore=shutil.ignore_patterns("site"))
    shutil.copytree(ROOT / "examples", SOURCE / "examples", ignore=shutil.ignore_patterns(".*"))
    shutil.copytree(HERE / "api", SOURCE / "api")
    for name in ("CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, SOURCE)
    front = [path.read_text("utf-8") for path in (ROOT / "README.md", HERE / "navigation.md")]
    (SOURCE / "index.md").write_text("\n".join(front), "utf-8")
    for page in SOURCE.rglob("*.md"):
        text = re.sub(r"(\]\([./]*)README\.md", r"\1index.md", page.read_text("utf-8"))
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        if page.parent != SOURCE and any(".plot" in block for block in blocks):  # run it, so that its figures show
            text = AS_NOTEBOOK + text.replace("```python\n", "```{code-cell} ipython3\n")
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    gather()
    logging.basicConfig(level=logging.WARNING)  # or else one of the theme's imports turns on every library's log
    os.environ["TQDM_DISABLE"] = "1"
    os.environ.pop("MPLBACKEND", None)
    options = ["--conf-dir", HERE, "--doctree-dir", SOURCE / ".doctrees", "--fail-on-warning", "--quiet"]
    if status := build_main([*map(str, options), str(SOURCE), str(SITE)]):
        sys.exit(status)
    print(f"Open {SITE / 'index.html'}")
