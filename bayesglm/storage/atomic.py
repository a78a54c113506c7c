"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bayesglm.errors import BayesGLMError

type PathLike = str | os.PathLike


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or "\0" in str(path):
        raise BayesGLMError(f"Expected the path of a local file, not {path!r:.80}.")
    return Path(os.path.expanduser(path))


def writable(path: PathLike) -> Path:
    """The file that would be written, past any symbolic link."""
    target = Path(os.path.realpath(local_path(path)))
    if not os.path.isdir(target.parent):
        raise BayesGLMError(f"Cannot write '{path}': there is no folder '{target.parent}'. Create it first.")
    if os.path.exists(target) and not target.is_file():
        raise BayesGLMError(f"Cannot write '{path}': it is a folder or a device. Give the name of a file.")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if os.path.exists(place)):
        raise BayesGLMError(f"Cannot write '{path}': it or its folder is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only once it is complete and on the disk."""
    target = writable(path)
    draft = target.with_name(f".bayesglm-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise BayesGLMError(f"Cannot write '{path}': {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
