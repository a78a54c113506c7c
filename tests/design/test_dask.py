import asyncio

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from bayesglm.design.partitioned import DaskPartitions
from benchmarks.calibration.agreement import agreement
from benchmarks.calibration.ranks import LIMIT


@pytest.fixture(scope="module")
def table():
    """Sorted, so that no partition has all the levels or the whole range of x."""
    return simulate(3000).sort_values(["g", "x"], ignore_index=True)


@pytest.fixture(scope="module")
def frame(table):
    return dd.from_pandas(table, npartitions=4)


@pytest.mark.parametrize("name", MODELS)
def test_the_mle_equals_the_one_in_memory(name, table, frame):
    whole, parted = (fit_family(name, data, method="mle") for data in (table, frame))
    pd.testing.assert_frame_equal(parted.summary(), whole.summary(), rtol=1e-5)
    assert parted.aic == pytest.approx(whole.aic)


def test_transforms_weights_and_missing_rows_span_the_partitions(table):
    table = table.assign(z=table.z.mask(table.index < 800))  # the first partition is left with no rows
    terms = "scale(x) + poly(z, 2) + g + offset(log(trials))"
    whole, parted = (
        fit_family("poisson", data, terms, method="mle", weights="w")
        for data in (table, dd.from_pandas(table, npartitions=4))
    )
    pd.testing.assert_series_equal(parted.coef, whole.coef, rtol=1e-6)
    assert parted.nobs == 2200


@pytest.mark.parametrize("half", [0, 1])
def test_a_partition_may_hold_only_shares_of_zero_and_one(half):
    trays = bg.datasets.germination().eval("share = sprouted / sown")
    extreme = np.arange(len(trays)) * 2 // len(trays) == half
    trays["share"] = trays["share"].mask(extreme, trays["share"].round())
    whole, parted = (
        bg.fit("share ~ temperature", data, "binomial", weights="sown", method="mle")
        for data in (trays, dd.from_pandas(trays, npartitions=2))
    )
    pd.testing.assert_frame_equal(parted.summary(), whole.summary(), rtol=1e-5)
    assert parted.aic == pytest.approx(whole.aic)
    with pytest.raises(bg.BayesGLMError, match="Pass trials="):
        parted.predictive(trays.drop(columns="sown"))
    pd.testing.assert_frame_equal(parted.predictive(trays).interval(), whole.predictive().interval())


@pytest.mark.parametrize("prior", [None, bg.Ridge(0.05), bg.Lasso(0.05)])
def test_the_map_equals_the_one_in_memory(prior, table, frame):
    whole, parted = (fit_family("bernoulli", data, method="map", prior=prior) for data in (table, frame))
    pd.testing.assert_series_equal(parted.coef, whole.coef, atol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "bernoulli", "negative_binomial"])
def test_the_posterior_takes_few_passes_and_agrees(name):
    table = simulate(30_000)
    parted = fit_family(name, dd.from_pandas(table, npartitions=3))
    assert parted._design.rows.partitions.passes <= 16
    assert agreement(parted, fit_family(name, table, seed=2)).worst < LIMIT


def test_predictions_are_lazy(table, frame):
    fit = fit_family("bernoulli", table)

    def refuse(*args, **kwargs):
        raise AssertionError("the frame was computed")

    with dask.config.set(scheduler=refuse):
        means, classes = fit.predict(frame), fit.classify(frame)
    pd.testing.assert_series_equal(means.compute(), fit.predict(table))
    np.testing.assert_array_equal(classes.compute(), fit.classify(table))


@pytest.mark.parametrize(
    ("terms", "options"), [("x + (1|clinic)", {}), ("x", {"sampler": "nuts"}), ("x + z", {"prior": bg.Horseshoe()})]
)
def test_what_needs_the_rows_in_memory_is_refused(terms, options, frame):
    with pytest.raises(bg.BayesGLMError, match="Dask"):
        fit_family("bernoulli", frame, terms, **options)


@pytest.fixture
def event_loop():
    """Dask would open one and never close it, which fails whichever test is running when it is freed."""
    with asyncio.Runner() as runner:
        yield runner.get_loop()


def test_a_worker_lost_during_a_fit_changes_nothing(tmp_path, monkeypatch, event_loop):
    dd.from_pandas(simulate(30_000), npartitions=4).to_parquet(tmp_path)
    expected = fit_family("bernoulli", dd.read_parquet(tmp_path))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        victim, one_pass = cluster.workers[0].process.process, DaskPartitions.numbered_map

        def losing_a_worker(self, function):
            if self.passes == 2:
                victim.kill()
            return one_pass(self, function)

        monkeypatch.setattr(DaskPartitions, "numbered_map", losing_a_worker)
        found = fit_family("bernoulli", dd.read_parquet(tmp_path))
        assert not victim.is_alive()
    pd.testing.assert_frame_equal(found.draws, expected.draws)
