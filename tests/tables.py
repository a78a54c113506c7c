"""A simulated table, and plain least squares to hold the formula and table layer to."""

import re

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg


def sample_table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows), rng.uniform(1, 3, rows), np.resize(["north", "south", "west"], rows)
    columns = {
        "y": rng.normal(1 + x - z + (g == "south")),
        "x": x,
        "z": z,
        "k": rng.permutation(np.resize([1, 2, 3, 4], rows)),
        "g": g,
        "h": np.resize(["no", "yes"], rows),
        "count": rng.poisson(2 * z),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(rows), unit="D"),
    }
    return pd.DataFrame(columns)


def mle(formula, data, **options):
    return bg.fit(formula, data, method="mle", **options)


def least_squares(y, *columns, weights=1.0, intercept=True):
    matrix = np.column_stack([np.ones(len(y))] * intercept + [np.asarray(column, float) for column in columns])
    root = np.broadcast_to(np.sqrt(np.asarray(weights, float)), len(y))
    return np.linalg.lstsq(matrix * root[:, None], np.asarray(y, float) * root)[0]


def refused(*phrases):
    """A BayesGLMError whose message holds each phrase."""
    return pytest.raises(bg.BayesGLMError, match="(?s)" + "".join(f"(?=.*{re.escape(part)})" for part in phrases))
