# Prints the figures in tests/test_questions_against_r.py. Needs marginaleffects, emmeans, car, MASS and lme4.
suppressMessages({library(marginaleffects); library(emmeans); library(car); library(MASS)})
options(marginaleffects_safe = FALSE)
show <- function(name, table, columns) {
  rows <- apply(as.matrix(as.data.frame(table)[, columns]), 1, function(row) paste(signif(row, 7), collapse = ", "))
  cat(sprintf('    "%s": [%s],\n', name, paste0("[", rows, "]", collapse = ", ")))
}
both <- c("estimate", "std.error")
ends <- c("estimate", "conf.low", "conf.high")
exact <- glm.control(epsilon = 1e-14)
cat("#", R.version.string, sapply(c("marginaleffects", "emmeans", "car"), function(p) paste(p, packageVersion(p))), "\n")

births <- transform(birthwt, race = factor(race))
m <- glm(low ~ smoke * ui + age + race, binomial, births, control = exact)
show("risks", avg_predictions(m, variables = list(smoke = 0:1), type = "response"), both)
show("weighted risks", avg_predictions(m, by = "race", wts = births$lwt, type = "response"), both)
show("differences", avg_comparisons(m, variables = "smoke", by = "ui"), c(both, "conf.low", "conf.high"))
show("between", avg_comparisons(m, variables = "smoke", by = "ui", hypothesis = "b2 - b1 = 0"), both)
show("ratios", avg_comparisons(m, variables = "smoke", by = "ui", comparison = "lnratioavg", transform = exp), ends)
show("odds ratio", avg_comparisons(m, variables = "smoke", comparison = "lnoravg", transform = exp), ends)
show("pairs", avg_comparisons(m, variables = list(race = "pairwise")), both)
show("slopes", avg_slopes(m, variables = "age", by = "race", numderiv = "richardson"), both)
show("hypothesis", hypotheses(m, "exp(smoke) - 2 * exp(age) = 0", numderiv = "fdcenter"), c(both, "p.value"))
show("equivalence", hypotheses(m, "age = 0", equivalence = c(-0.1, 0.1)), c("p.value", "p.value.equiv"))
show("logit means", emmeans(m, ~race), c("emmean", "SE", "asymp.LCL", "asymp.UCL"))
show("regridded means", emmeans(m, ~race, regrid = "response"), c("prob", "SE"))
show("logit anova", Anova(m), c("Df", "LR Chisq", "Pr(>Chisq)"))

moore <- setNames(Moore, c("status", "conformity", "category", "score"))
m <- lm(conformity ~ category * status + score, moore)
show("marginal means", emmeans(m, ~category), c("emmean", "SE", "lower.CL", "upper.CL"))
show("simple effects", confint(contrast(emmeans(m, ~ category | status), "revpairwise"), adjust = "none"),
     c("estimate", "SE", "lower.CL", "upper.CL"))
show("linear anova", head(Anova(m), -1), c("Df", "F value", "Pr(>F)"))
show("robust anova", head(Anova(m, white.adjust = "hc3"), -1), c("Df", "F", "Pr(>F)"))

claims <- transform(Insurance, Age = as.character(Age), District = factor(District))
m <- glm(Claims ~ District + Age + offset(log(Holders)), poisson, claims, control = exact)
show("poisson anova", Anova(m), c("Df", "LR Chisq", "Pr(>Chisq)"))
show("rates", emmeans(m, ~District, at = list(Age = ">35"), offset = 0, type = "response"),
     c("rate", "SE", "asymp.LCL", "asymp.UCL"))

m <- glm(bwt ~ smoke * race + lwt, Gamma("log"), births, control = exact)
show("gamma anova", Anova(m), c("Df", "LR Chisq"))

m <- polr(Sat ~ Infl + Type + Cont, housing, weights = Freq, Hess = TRUE, control = list(reltol = 1e-14))
show("ordinal anova", Anova(m), c("Df", "LR Chisq"))
show("ratings", emmeans(m, ~Cont, mode = "mean.class"), c("mean.class", "SE"))
show("classes", avg_comparisons(m, variables = "Cont", wts = housing$Freq), both)

m <- lme4::lmer(Reaction ~ Days + (Days | Subject), lme4::sleepstudy, REML = FALSE)
show("mixed anova", drop1(m, test = "Chisq")[-1, ], c("npar", "LRT", "Pr(Chi)"))
