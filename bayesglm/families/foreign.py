"""What other packages call a family, and how to fit the same here."""

import re

EXTRA_ZEROS = "There is no family with a separate part for zeros. "
ADVICE = {
    "normal": "Use family='gaussian'.",
    "logistic logit": "Use family='bernoulli', or 'binomial' for successes out of trials.",
    "probit": "Use family='bernoulli' with link='probit'.",
    "quasipoisson qpoisson genpois compois": (
        "For overdispersed counts, use family='negative_binomial'; or keep the Poisson's estimates and widen their "
        "errors, with family='poisson', method='mle', covariance='HC3'."
    ),
    "quasibinomial qbinomial betabinomial": (
        "For overdispersed successes out of trials, use family='binomial' with a group term that has a level for "
        "each row, as in (1|row) where that column numbers them; or with method='mle', covariance='HC3'."
    ),
    "quasi": "Use the family with that variance function, with method='mle', covariance='HC3'.",
    "negativebinomial negbinomial nbinomial negbinom negbin nbinom nbinom2 nb nb2 glmnb": (
        "Use family='negative_binomial'."
    ),
    "nbinom1 nb1 geometric": "The nearest is family='negative_binomial', whose variance is μ + μ²/theta.",
    "lognormal lnorm loggaussian": "Use family='lognormal'.",
    "cumulative polr clm ordered orderedlogit ologit ocat propodds": "Use family='ordinal'.",
    "orderedprobit oprobit": "Use family='ordinal' with link='probit'.",
    "sratio cratio acat": "The nearest is family='ordinal', which is the cumulative model.",
    "softmax multinom mnlogit mlogit": "Use family='categorical', or 'multinomial' for counts of each class.",
    "wald inversegaussian invgauss": "Use family='inverse_gaussian'.",
    "tw compoundpoisson": "Use the tweedie family with its power, such as Tweedie(1.5).",
    "beta betafamily betar": "There is no beta family. For shares between 0 and 1, write the response as logit(y).",
    "t student studentt scat tfamily robust": "Use family='student_t'.",
    "gaulss": "Use family='gaussian', and give sigma a formula, as in 'y ~ x; sigma ~ x'.",
    "cox coxph": "There is no survival family. For uncensored times, use family='gamma' with link='log'.",
    "zip zipoisson zinb zeroinflatedpoisson zeroinflatednegbinomial zeroinflatednegativebinomial hurdlepoisson "
    "hurdlenegbinomial hurdlenegativebinomial": EXTRA_ZEROS + "family='negative_binomial' allows many zeros.",
    "zigamma hurdlegamma hurdlelognormal": EXTRA_ZEROS + "The tweedie family, as Tweedie(1.5), allows exact zeros.",
}
_BY_NAME = {name: advice for names, advice in ADVICE.items() for name in names.split()}


def foreign_family(name: str) -> str | None:
    return _BY_NAME.get(re.sub(r"[\W_]", "", name.lower()))
