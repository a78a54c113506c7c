import _thread
import io
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import numpy as np
import pandas as pd
import pytest
from simulation import fit_family, simulate
from threadpoolctl import ThreadpoolController, threadpool_info

import bayesglm as bg
from bayesglm import runtime
from bayesglm.inference.mcmc import choice as mcmc


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_plain_script_imports_nothing_heavy_and_prints_no_warning():
    script = (
        "import sys, bayesglm as bg; str(bg.fit('Sales ~ TV + Radio', bg.datasets.advertising()));"
        "print(*{'pymc', 'pytensor', 'numba', 'matplotlib', 'statsmodels', 'dask', 'formulaic'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""


def test_memory_does_not_grow_with_rows_times_draws(monkeypatch):
    monkeypatch.setattr(mcmc, "subsampling_if_it_pays", lambda *_: None)
    data = simulate(20_000)
    fit_family("bernoulli", data.head(100))
    assert peak_bytes(lambda: fit_family("bernoulli", data).predict(data)) < 20_000 * 4000 * 8 / 20


def test_a_factor_is_never_a_dense_matrix():
    rng, rows, levels = np.random.default_rng(0), 100_000, 400
    data = pd.DataFrame({"g": pd.Categorical(rng.integers(levels, size=rows)), "y": rng.poisson(2, rows)})
    assert peak_bytes(lambda: bg.fit("y ~ g", data, "poisson", method="mle")) < rows * levels * 8 / 8


def test_long_work_shows_a_bar_and_short_work_does_not(capsys, monkeypatch):
    monkeypatch.setattr(runtime, "SECONDS_BEFORE_A_BAR", np.inf)
    fit_family("poisson", simulate())
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(runtime, "SECONDS_BEFORE_A_BAR", 0)
    fit_family("poisson", simulate())
    assert "Sampling" in capsys.readouterr().err


class Terminal(io.StringIO):
    def __init__(self, awaited):
        super().__init__()
        self.awaited, self.seen = awaited, threading.Event()

    def write(self, text):
        if self.awaited in text:
            self.seen.set()
        return super().write(text)


def test_work_without_steps_shows_a_bar_and_clears_it():
    with redirect_stderr(terminal := Terminal("Waiting")), runtime.numerical_work("Waiting"):
        assert terminal.seen.wait(60)
    assert not terminal.getvalue().rstrip("\r").rpartition("\r")[2].strip()


def test_the_bar_says_when_numba_is_compiling():
    from numba.extending import overload

    from bayesglm.compilation import numba

    def slow_to_compile(): ...

    @overload(slow_to_compile)
    def implementation():
        terminal.seen.wait(60)
        return lambda: None

    with redirect_stderr(terminal := Terminal("Compiling")), runtime.numerical_work():
        numba.njit(lambda: slow_to_compile())()
    assert terminal.seen.is_set() and not runtime.display.compiling


@pytest.fixture
def interruptible():
    """A shell's background jobs ignore SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_fit_and_leaves_blas_as_it_was(monkeypatch, interruptible):
    data = simulate(5000)
    expected, threads = fit_family("poisson", data).coef, threadpool_info()
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(runtime.Progress, "advance", lambda *_: _thread.interrupt_main())
        fit_family("poisson", data, draws=100_000)
    assert threadpool_info() == threads
    pd.testing.assert_series_equal(fit_family("poisson", data).coef, expected)


def test_the_result_does_not_depend_on_the_number_of_cores(monkeypatch):
    data = simulate(40_000)
    threaded = fit_family("gamma", data).draws
    monkeypatch.setattr(runtime, "CORES", 1)
    pd.testing.assert_frame_equal(fit_family("gamma", data).draws, threaded, check_exact=True)


def run(script, **environment):
    return subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_work_that_overlaps_on_other_threads_limits_blas_and_restores_it():
    controller = ThreadpoolController().select(user_api="blas")
    original = controller.limit(limits=3)
    try:
        fit_family("poisson", simulate())
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
            first, second = runtime.numerical_work(), runtime.numerical_work()
            one.submit(first.__enter__).result()
            assert blas_threads() == {1}
            other.submit(second.__enter__).result()
            one.submit(first.__exit__, None, None, None).result()
            assert blas_threads() == {1}
            other.submit(second.__exit__, None, None, None).result()
            assert blas_threads() == {3}
    finally:
        with original:
            pass


def test_the_number_of_cores_can_be_set():
    script = "from bayesglm import runtime; print(runtime.CORES)"
    assert run(script, BAYESGLM_CORES="5").stdout.strip() == "5"
    assert "BAYESGLM_CORES must be a whole number" in run(script, BAYESGLM_CORES="all").stderr


def test_long_work_needs_no_standard_error(monkeypatch):
    monkeypatch.setattr(runtime, "SECONDS_BEFORE_A_BAR", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert fit_family("poisson", simulate()).diagnose().ok
