"""How work runs: threads over blocks of rows, with BLAS held to one thread, and a progress bar when it takes long."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from bayesglm.errors import BayesGLMError

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SECONDS_BEFORE_A_BAR = 1.0

_lock = threading.Lock()
_limits: list[Any] = []
_thread = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def numerical_work() -> Iterator[None]:
    """One BLAS thread for each of ours, and no floating-point warnings: NaN and −∞ mark impossible parameters."""
    with _lock:
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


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
        elif time.monotonic() - self._started > SECONDS_BEFORE_A_BAR and not getattr(_thread, "is_worker", False):
            from tqdm import tqdm

            self._bar = tqdm(desc=self.label, total=self.total, initial=self.done, leave=False, mininterval=0.25)

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
