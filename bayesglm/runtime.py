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
SECONDS_BETWEEN_REDRAWS = 0.2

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
def numerical_work(label: str = "Working") -> Iterator[None]:
    """One BLAS thread for each of ours, and no floating-point warnings: NaN and −∞ mark impossible parameters."""
    with _lock:
        if not _limits:
            _limits.append(_blas().limit(limits=1))
            _release_blas()
        else:
            _limits.append(_limits[0])
    try:
        with np.errstate(all="ignore"), Progress(label, nested=False):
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
    """A stage of work, shown on standard error once the whole call has taken a second. It leaves no trace."""

    def __init__(self, label: str, total: int | None = None, *, nested: bool = True) -> None:
        """Unless `nested`, the stage is shown only if it is part of no other."""
        self.label, self.total, self.nested, self.done = label, total, nested, 0
        self.started = time.monotonic()

    def __enter__(self) -> Progress:
        if _may_draw():
            display.add(self)
        return self

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        display.redraw()

    def __exit__(self, *exception: object) -> None:
        display.remove(self)


class Display:
    """The process's one bar. A thread keeps it moving through work that has no steps, such as compiling."""

    def __init__(self) -> None:
        self.compiling = 0
        """How many compilations are under way."""
        self._stages: list[Progress] = []
        self._lock, self._watched = threading.RLock(), False
        self._bar: Any = None
        self._shown: tuple[Progress, bool] | None = None

    def add(self, stage: Progress) -> None:
        with self._lock:
            self._stages.append(stage)
            if not self._watched:
                threading.Thread(target=self._watch, name="bayesglm progress", daemon=True).start()
                self._watched = True

    def remove(self, stage: Progress) -> None:
        with self._lock:
            if stage in self._stages:
                self._stages.remove(stage)
            if not self._stages:
                self._close()

    def redraw(self) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._stages or now - self._stages[0].started < SECONDS_BEFORE_A_BAR or not _may_draw():
                return
            # The innermost stage, but not one so brief that the bar would flicker.
            lasting = [each for each in self._stages if each.nested and now - each.started >= SECONDS_BEFORE_A_BAR / 4]
            stage, compiling = shown = (lasting or self._stages[:1])[-1], self.compiling > 0
            if shown != self._shown:
                self._close()
                self._bar, self._shown = _bar(Progress("Compiling") if compiling else stage), shown
            self._bar.update(0 if compiling else stage.done - self._bar.n)

    def _watch(self) -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_REDRAWS)
            with self._lock:
                if not self._stages:
                    self._watched = False
                    return
                self.redraw()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._shown = None


def _bar(stage: Progress) -> Any:
    from tqdm import tqdm

    layout = None if stage.total else "{desc} [{elapsed}]"
    pace = {"mininterval": SECONDS_BETWEEN_REDRAWS, "miniters": 0}
    return tqdm(desc=stage.label, total=stage.total, initial=stage.done, leave=False, bar_format=layout, **pace)


display = Display()
if hasattr(os, "register_at_fork"):  # a child has neither the thread nor the work, and may inherit a held lock
    os.register_at_fork(after_in_child=lambda: Display.__init__(display))
