import pandas as pd
import pytest

import bayesglm as bg


@pytest.mark.parametrize("table", bg.datasets.TABLES.values(), ids=bg.datasets.TABLES)
def test_each_table_is_complete_fresh_and_called_simulated(table):
    first, kept = table(), table().copy()
    assert "simulated" in table.__doc__.lower() and not first.isna().any(axis=None)
    first.iloc[0] = first.iloc[-1]
    pd.testing.assert_frame_equal(table(), kept)


def test_every_table_is_listed():
    public = {name for name, value in vars(bg.datasets).items() if callable(value) and not name.startswith("_")}
    assert public == set(bg.datasets.TABLES)
