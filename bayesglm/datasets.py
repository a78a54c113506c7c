"""Small simulated tables, for the examples and the ready-made models. None of them is real data."""

import numpy as np
import pandas as pd


def _random(seed: int) -> np.random.RandomState:
    """NumPy promises that this generator's stream never changes, so neither do the tables."""
    return np.random.RandomState(seed)


def advertising() -> pd.DataFrame:
    """Simulated sales in 200 markets, against three advertising budgets. Newspaper has no effect."""
    random = _random(2)
    tv, radio = random.uniform(1, 300, 200), random.uniform(0, 50, 200)
    newspaper = 0.45 * radio + random.gamma(1.5, 13, 200)
    sales = 3 + 0.045 * tv + 0.19 * radio + random.normal(0, 1.6, 200)
    return pd.DataFrame({"TV": tv, "Radio": radio, "Newspaper": newspaper, "Sales": sales}).round(1)
