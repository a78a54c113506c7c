"""What other packages call a family, and how to fit the same here."""

import re

ADVICE = {
    "normal": "Use family='gaussian'.",
    "logistic logit": "Use family='bernoulli', or 'binomial' for successes out of trials.",
    "probit": "Use family='bernoulli' with link='probit'.",
    "quasipoisson qpoisson genpois compois": (
        "For overdispersed counts, use family='negative_binomial'; or keep the Poisson's estimates and widen their "
        "errors, with family='poisson', method='mle', covariance='HC3'."
    ),
    "quasibinomial qbinomial": (
        "For overdispersed successes out of trials, use family='beta_binomial'; or keep the binomial's estimates and "
        "widen their errors, with family='binomial', method='mle', covariance='HC3'."
    ),
    "betabinomial betabinom": "Use family='beta_binomial'.",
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
    "tw compoundpoisson": "Use family='tweedie', which estimates its power.",
    "betafamily betar betareg": "Use family='beta', or 'ordered_beta' for shares with exact zeros or ones.",
    "ordbeta orderedbeta ordbetareg zoib zeroinflatedbeta zerooneinflatedbeta": (
        "For shares with exact zeros or ones, use family='ordered_beta'."
    ),
    "t student studentt scat tfamily robust": "Use family='student_t'.",
    "gaulss": "Use family='gaussian', and give sigma a formula, as in 'y ~ x; sigma ~ x'.",
    "cox coxph phreg survival": "Use family='cox', with the response Surv(time, event).",
    "survreg aft weibullaft weibullph": "Use family='weibull' or 'lognormal', with the response Surv(time, event).",
    "loglogistic": "The nearest is family='lognormal'.",
    "tobit": "Use family='gaussian', with the response censored(y, lower=0).",
    "truncatedpoisson ztpoisson pospoisson truncatednbinom2 posnegbinomial": (
        "Write the response as truncated(y, lower=1), with family='poisson' or 'negative_binomial'."
    ),
    "zip zipoisson zeroinfl zeroinflated zeroinflatedpoisson": "Use family='zero_inflated_poisson'.",
    "zinb zeroinflatednegbinomial zeroinflatednegativebinomial": "Use family='zero_inflated_negative_binomial'.",
    "zib zibinomial zeroinflatedbinomial": "Use family='zero_inflated_binomial'.",
    "hurdle ziplss hurdlepoisson": "Use family='hurdle_poisson'.",
    "hurdlenb hurdlenegbinomial hurdlenegativebinomial": "Use family='hurdle_negative_binomial'.",
    "zigamma zeroinflatedgamma hurdlegamma": "Use family='hurdle_gamma'.",
    "zilognormal zeroinflatedlognormal hurdlelognormal": "Use family='hurdle_lognormal'.",
}
_BY_NAME = {name: advice for names, advice in ADVICE.items() for name in names.split()}


def foreign_family(name: str) -> str | None:
    return _BY_NAME.get(re.sub(r"[\W_]", "", name.lower()))
