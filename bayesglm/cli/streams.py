"""Where the command's messages and outputs go."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from bayesglm.errors import BayesGLMError
from bayesglm.storage.atomic import PathLike, local_path, writable
from bayesglm.storage.container import escaped


def tell(message: str) -> None:
    """On one line, whatever the values that it quotes hold."""
    if sys.stderr is not None:  # `print` would fall back on standard output, among the results
        print(f"bayesglm: {escaped(message.strip())}", file=sys.stderr)


def require_safe_outputs(outputs: dict[str, str | None], inputs: list[PathLike]) -> None:
    """Before any long work: each output, by its option, can be written, and is no input and no other output."""
    sources = [source for source in map(local_path, inputs) if os.path.exists(source)]
    targets: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        if (target := writable(path)) in targets:
            raise BayesGLMError(f"{targets[target]} and {option} both name '{path}'. Give each its own file.")
        targets[target] = option
        for source in sources:
            if target.exists() and target.samefile(source):
                raise BayesGLMError(f"{option} would overwrite the input '{source}'. Give another name.")
            if any(folder.samefile(source) for folder in target.parents):
                raise BayesGLMError(f"{option} would write among the data in '{source}'. Give another folder.")
    for source in filter(_is_standard_output, sources):
        raise BayesGLMError(f"Standard output is redirected into the input '{source}'. Give another name.")


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):  # a replaced sys.stdout may have no descriptor
        output = os.fstat(sys.stdout.fileno())
        return stat.S_ISREG(output.st_mode) and os.path.samestat(output, path.stat())
    return False
