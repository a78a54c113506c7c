"""How work runs: threads over blocks of rows, with BLAS held to one thread, and a progress bar when it takes long."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from bayesglm.errors import BayesGLMError, require_count


def _cores() -> int:
    """As BAYESGLM_CORES says, or else those that the process's affinity and its container's quota allow."""
    if not (given := os.environ.get("BAYESGLM_CORES", "").strip()):
        return joblib.cpu_count()
    return require_count("BAYESGLM_CORES", int(given) if given.isdecimal() else given)


CORES = _cores()
SECONDS_BEFORE_A_BAR = 1.0

_lock = threading.Lock()
_limits: list[Any] = []
_thread = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _release_blas() -> None:
    """A thread that sets OpenBLAS's limit is the only one that can, until it leaves a `with` block of threadpoolctl's.

    Overlapping fits begin on one thread and end on another, so none may keep that control.
    """
    with _blas().limit(limits=None):
        pass


@contextmanager
def numerical_work() -> Iterator[None]:
    """One BLAS thread for each of ours, and no floating-point warnings: NaN and −∞ mark impossible parameters."""
    with _lock:
        if not _limits:
            _limits.append(_blas().limit(limits=1))
            _release_blas()
        else:
            _limits.append(_limits[0])
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
                _release_blas()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(CORES, "bayesglm", initializer=lambda: setattr(_thread, "is_worker", True))


@contextmanager
def on_this_thread() -> Iterator[None]:
    """For work that another scheduler has already spread over the cores."""
    before = getattr(_thread, "is_worker", False)
    _thread.is_worker = True
    try:
        yield
    finally:
        _thread.is_worker = before


def in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in the items' order, so that sums do not depend on timing. Few are in flight, so Ctrl-C is prompt."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return function(item)

    if len(items) < 2 or CORES == 1 or getattr(_thread, "is_worker", False):
        yield from map(quietly, items)
        return
    pending: deque[Future[R]] = deque()
    with numerical_work():
        for item in items:
            pending.append(_pool(os.getpid()).submit(quietly, item))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise BayesGLMError(f"seed must be a whole number of zero or more, not {seed!r}.") from error


def _may_draw() -> bool:
    """A windowed program, or a service, has no standard error."""
    return sys.stderr is not None and not getattr(_thread, "is_worker", False)


class Progress:
    """A bar on standard error that appears only once the work has taken a second, and leaves no trace."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label, self.total, self.done = label, total, 0
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() - self._started > SECONDS_BEFORE_A_BAR and _may_draw():
            from tqdm import tqdm

            self._bar = tqdm(desc=self.label, total=self.total, initial=self.done, leave=False, mininterval=0.25)

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
