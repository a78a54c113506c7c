"""The MLE beside ridge and lasso MAP and the posterior, on simulated data with 40 predictors and only 60 rows.

Run it with `python examples/map_vs_mle.py`. It writes lasso_path.png to the current directory.
"""

import numpy as np
import pandas as pd

import bayesglm as bg

rng = np.random.default_rng(1)
shared = rng.normal(size=(2060, 1))
data = pd.DataFrame(rng.normal(size=(2060, 40)) + 0.7 * shared).add_prefix("x")
data["y"] = 1 + 2 * data["x0"] - 1.5 * data["x1"] + data["x2"] + rng.normal(0, 1.5, len(data))
train, test = data[:60], data[60:]

path = bg.path("y ~ .", train, seed=1)
print(path, end="\n\n")
path.plot().savefig("lasso_path.png")

fits = {
    "MLE": bg.fit("y ~ .", train, method="mle"),
    "ridge": bg.fit("y ~ .", train, prior=bg.Ridge(), method="map", seed=1),
    "lasso": bg.fit("y ~ .", train, prior=path.best, method="map"),
    "posterior": bg.fit("y ~ .", train, prior=path.best, seed=1),
}
print(fits["lasso"], end="\n\n")

# The MLE fits the training rows best and new rows worst. The noise alone has a mean squared error of 2.25.
print("On the training rows", bg.compare(fits, loo=False).table.round(2), sep="\n", end="\n\n")
print("On new rows", bg.compare(fits, test, loo=False).table.round(2), sep="\n")
