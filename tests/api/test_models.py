"""The ready-made models, and model files of the user's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesglm as bg
from bayesglm.api.model_files import fit_arguments, ready_made

# What each simulation used.
TRUTHS = {
    "linear": {"TV": 0.045, "Radio": 0.19, "Newspaper": 0, "sigma": 1.6},
    "polynomial": {"sigma": 0.25},
    "basis_functions": {"sigma": 0.25},
    "ridge": {"x1": 3, "x2": -2, "x5": 1.5},
    "lasso": {"x1": 3, "x2": -2, "x5": 1.5},
    "logistic": {"study": 0.6, "sleep": 0.6},
    "softmax": {"bus|distance": 0.5, "car|distance": 0.6, "car|income": 0.06},
    "binomial": {"temperature": 0.2, "soil[T.loam]": 0.7},
    "poisson": {"Intercept": -0.6, "age": -0.02, "area[T.rural]": -0.5},
    "cox": {"treatment[T.placebo]": 0.693, "age": 0.028},
    "weibull": {"treatment[T.placebo]": -0.495, "age": -0.02, "shape": 1.4},
    "tobit": {"homework": 2},
    "truncated": {"load": -0.02, "make[T.B]": 0.5, "shape": 1},
    "exponential": {"load": -0.02, "make[T.B]": 0.5},
    "gamma": {"log(area)": 0.8, "age": -0.004, "shape": 50},
    "robust": {"sigma|log(area)": 0.8},
    "zero_inflated": {"bait[T.worm]": 0.5, "zi|Intercept": -1.5, "zi|children": 1},
    "hurdle": {"children": 0.3, "hu|hours": -0.4, "shape": 3},
    "tweedie": {"age": -0.02, "area[T.rural]": -0.5, "power": 4 / 3},
    "beta": {"rain": 0.003, "grazed[T.yes]": -0.6, "phi": 12},
    "ordered_beta": {"rain": 0.003, "phi": 12, "cutpoint[1]": -2, "cutpoint[2]": 2.5},
    "beta_binomial": {"rain": 0.003, "grazed[T.yes]": -0.6, "phi": 12},
    "smooth": {"district[T.suburb]": -0.3, "district[T.village]": -0.5, "sigma": 0.142},
    "series": {"rho": 0.7, "sigma": 7},
    "multilevel": {"homework": 2, "sd(Intercept|school)": 6, "sigma": 7},
}


@pytest.mark.parametrize("name", ready_made())
def test_each_ready_made_model_runs_cleanly_and_finds_the_truth(name):
    fit = bg.run(name)
    rows = fit.summary(0.999).loc[list(TRUTHS[name])]
    truth = np.array(list(TRUTHS[name].values()))
    assert fit.diagnose().ok and (rows["lower"] < truth).all() and (truth < rows["upper"]).all()
    assert ready_made()[name].read_text(encoding="utf-8").startswith("# ")


def test_every_promised_model_is_there():
    assert set(ready_made()) == set(TRUTHS)


def test_arguments_and_data_take_the_place_of_the_files():
    table = bg.datasets.advertising().head(50)
    assert bg.run("linear", table, method="mle").coef.equals(
        bg.fit("Sales ~ TV + Radio + Newspaper", table, method="mle").coef
    )


@pytest.fixture
def write(tmp_path):
    bg.datasets.insurance().head(300).to_csv(tmp_path / "policies.csv", index=False)

    def written(text, encoding="utf-8"):
        (tmp_path / "model.toml").write_bytes(text.encode(encoding))
        return tmp_path / "model.toml"

    return written


OWN = """formula = "cost ~ age + log(power)"
data = "policies.csv"
family = "Tweedie(1.4)"
method = "MAP"
weights = "exposure"
aux_prior = "HalfNormal(100)"
[prior]
"log(power)" = "StudentT(nu=4, mu=-0.5)"
"""


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_file_finds_its_data_beside_it_and_equals_the_call(write, ending, encoding):
    direct = bg.fit(
        "cost ~ age + log(power)",
        bg.datasets.insurance().head(300),
        bg.families.Tweedie(1.4),
        method="map",
        weights="exposure",
        aux_prior=bg.HalfNormal(100),
        prior={"log(power)": bg.StudentT(4, -0.5)},
    )
    assert str(bg.run(write(OWN.replace("\n", ending), encoding))) == str(direct)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("formula = y ~ x", "not valid TOML.*line 1"),
        ("", "no formula"),
        ('formula = "y ~ x"', "names no data"),
        ('formula = "y ~ x"\nfamly = "poisson"', "Did you mean 'family'"),
        ('formula = "y ~ x"\ndraws = "500"', "draws must be a whole number"),
        ('formula = "y ~ x"\nseed = true', "seed must be a whole number"),
        ('formula = "y ~ x"\ndataset = "exam"', "Did you mean 'exams'"),
        ('formula = "y ~ x"\ndataset = "exams"\ndata = "a.csv"', "not both"),
        ('formula = "y ~ x"\ndata = "absent.csv"', "absent.csv.*no such file"),
        ('formula = "y ~ x"\nprior = "Rigde(1)"', "Did you mean 'Ridge'"),
        ('formula = "y ~ x"\nprior = "Normal(0, -1)"', "sigma must be a number above zero"),
        ('formula = "y ~ x"\nprior = "Normal(0, 1, 2)"', "It takes 'mu', 'sigma'"),
        ('formula = "y ~ x"\n[prior]\nx = "Flat"\nseed = 1', r"Put other keys above \[prior\]"),
    ],
)
def test_a_mistake_is_named(write, text, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.run(write(text))


def test_a_wrong_name_gets_a_suggestion(write):
    with pytest.raises(bg.BayesGLMError, match="Did you mean 'logistic'"):
        bg.run("logistc")
    with pytest.raises(bg.BayesGLMError, match="Save it as UTF-8"):
        bg.run(write(OWN, "utf-16"))


@pytest.mark.parametrize("line", ['prior = "Normal({})"', 'family = "tweedie({})"', 'formula = "cost ~ I({})"'])
def test_a_file_cannot_run_code(write, tmp_path, line):
    code = f"open('{(tmp_path / 'ran').as_posix()}', 'w')"
    rest = 'data = "policies.csv"\n' + 'formula = "cost ~ age"\n' * (not line.startswith("formula"))
    with pytest.raises(bg.BayesGLMError):
        bg.run(write(rest + line.format(code)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "prior",
    [bg.Flat(), bg.Laplace(-1, 2.5), bg.Ridge(1e-7, standardize=True), bg.ElasticNet(None, 0.3), bg.Horseshoe(3)],
    ids=repr,
)
def test_a_prior_is_written_as_it_prints(prior):
    assert fit_arguments({"prior": repr(prior)}) == {"prior": prior}


@given(st.lists(st.sampled_from([*"()(),=-*.[]'#\n ", "Normal", "lasso", "1", "1e999", "mu", "None", "true"])))
def test_any_text_is_a_prior_or_a_clear_error(pieces):
    try:
        assert isinstance(fit_arguments({"prior": "Normal(" + "".join(pieces)})["prior"], bg.Normal)
    except bg.BayesGLMError as error:
        assert "Normal" in str(error)
