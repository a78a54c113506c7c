"""The README's figure: P(t|x) along a fitted line, and the posterior of each slope beside its MLE and lasso MAP.

Run it with `python examples/readme_figure.py [PATH]`. By default it writes docs/advertising.png.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bayesglm as bg

BLUE, RED, GREY = "#2166ac", "#d6604d", "#555555"
SLOPES = ["Radio", "TV", "Newspaper"]

data = bg.datasets.advertising()
formula = "Sales ~ TV + Radio + Newspaper"
fit = bg.fit(formula, data, seed=1)
mle = bg.fit(formula, data, method="mle")
lasso = bg.fit(formula, data, prior=bg.Lasso(0.3, standardize=True), method="map")

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"})
figure, panels = plt.subplot_mosaic(
    [["line", name] for name in SLOPES], figsize=(9, 3.9), width_ratios=[1.7, 1], layout="constrained"
)
figure.get_layout_engine().set(wspace=0.06)

# The other budgets are held at their medians, and each point is moved there with its residual.
held = data[["Radio", "Newspaper"]].median().to_dict()
line, tv = panels["line"], np.linspace(0, 300, 60)
table = fit.predictive(pd.DataFrame({"TV": tv, **held})).summary()
moved = data["Sales"] - fit.predict() + fit.predict(data.assign(**held))
line.scatter(
    data["TV"], moved, 9, GREY, alpha=0.5, linewidths=0, label="Markets, moved to the median of the other budgets"
)
line.fill_between(tv, table["mean_lower"], table["mean_upper"], color=BLUE, alpha=0.5, lw=0, label="95% for the mean")
line.fill_between(tv, table["lower"], table["upper"], color=BLUE, alpha=0.12, lw=0, label="95% for a new market")
line.plot(tv, table["mean"], color=BLUE, linewidth=1)
for budget in (60, 160, 260):
    predictive = fit.predictive({"TV": [budget], **held})
    sales = np.linspace(*predictive.interval(0.999).iloc[0], 100)
    curve = budget + 100 * np.exp(predictive.logpdf(sales))
    line.fill_betweenx(sales, budget, curve, color=RED, alpha=0.3, linewidth=0)
    line.plot(curve, sales, color=RED, linewidth=1.3, label="P(Sales | TV)" if budget == 60 else None)
line.set(xlabel="TV budget", ylabel="Sales", title="What will a new market sell?")
line.legend(frameon=False, fontsize=8.5, loc="upper left")

for name in SLOPES:
    panel, draws = panels[name], fit.draws[name]
    grid = draws.mean() + draws.std() * np.linspace(-4, 4, 200)
    density = stats.gaussian_kde(draws, 0.3)(grid)
    panel.fill_between(grid, density, color=BLUE, alpha=0.3, linewidth=0, label="Posterior")
    panel.plot(mle.coef[name], 0, "o", color="black", markersize=5, clip_on=False, zorder=3, label="MLE")
    panel.plot(lasso.coef[name], 0, "D", color=RED, markersize=5, clip_on=False, zorder=3, label="Lasso MAP")
    panel.text(0, 0.8, name, transform=panel.transAxes)
    panel.set(yticks=[], ylim=(0, None))
    panel.locator_params(axis="x", nbins=4)
    panel.spines["left"].set_visible(False)
panels[SLOPES[0]].set_title("What does each budget add?")
panels[SLOPES[0]].legend(frameon=False, fontsize=8.5, loc="upper right", borderaxespad=0, handlelength=1, borderpad=0)
panels[SLOPES[-1]].set_xlabel("Sales for each unit spent (simulated data)")

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "advertising.png", dpi=120)
