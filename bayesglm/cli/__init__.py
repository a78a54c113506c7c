"""The `bayesglm` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from bayesglm.cli.arguments import parser
from bayesglm.cli.commands import COMMANDS
from bayesglm.cli.streams import tell
from bayesglm.errors import BayesGLMError

INTERRUPTED, PIPE_CLOSED = 130, 141
"""What a shell reports for a program that these signals ended."""


def main(words: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if words is None and sys.stderr is not None and not sys.stderr.isatty():
        os.environ.setdefault("TQDM_DISABLE", "1")  # a log has no use for progress bars
    arguments = parser().parse_args(words)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except Exception as error:
        if arguments.traceback:
            raise
        tell(f"error: {_explained(error)}")
        if isinstance(error, OSError) and sys.stdout is sys.__stdout__:
            _discard_output()
        return 1
    return 0


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explained(error: Exception) -> str:
    match error:
        case BayesGLMError() | OSError():
            return str(error)
        case MemoryError():
            return "There is not enough memory. Save the table as Parquet and add --dask, or use fewer draws."
    return f"Unexpected {type(error).__name__}: {error}. This may be a bug: --traceback shows where it happened."
