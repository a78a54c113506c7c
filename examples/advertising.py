"""Sales against three advertising budgets, in simulated data: the posterior, a prediction, and the MLE beside the MAP.

Run it with `python examples/advertising.py`. It writes no files.
"""

import pandas as pd

import bayesglm as bg

data = bg.datasets.advertising()
formula = "Sales ~ TV + Radio + Newspaper"

posterior = bg.fit(formula, data, seed=1)
print(posterior, end="\n\n")

plans = pd.DataFrame(
    {"TV": [50, 250], "Radio": [10, 40], "Newspaper": [20, 20]}, index=["small budget", "large budget"]
)
print(plans, end="\n\n")
print(posterior.predictive(plans), end="\n\n")

# A lasso is a Laplace prior. Its mode sets the slope of Newspaper, which has no effect, to exactly zero.
mle = bg.fit(formula, data, method="mle")
lasso = bg.fit(formula, data, prior=bg.Lasso(0.3, standardize=True), method="map")
print(bg.compare({"MLE": mle, "lasso MAP": lasso, "posterior": posterior}))
