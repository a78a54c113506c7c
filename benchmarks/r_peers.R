# Serves r_peers.py: each line of input names one of these functions and its arguments.

read_table <- function() dataset <<- read.csv("table.csv")

read_matrix <- function(rows) {
  values <- matrix(readBin("matrix.bin", "double", file.size("matrix.bin") / 8), rows)
  y <<- values[, 1]
  x <<- values[, -1]
}

export <- function(name) writeBin(as.double(get(name)()), "export.bin")

fit_rstanarm <- function(formula, family, chains, draws, prior, grouped, cores, link) {
  library(rstanarm)
  family <- do.call(family, as.list(link))
  # QR would move a shrinkage prior from the coefficients to their rotation.
  options <- if (is.null(prior)) list(QR = TRUE) else list(prior = switch(prior, Lasso = lasso(), Horseshoe = hs()))
  if (!"z1" %in% names(dataset)) options$QR <- NULL # rstanarm refuses it for a single predictor
  if (!grouped) options$mean_PPD <- FALSE # saves time, but stan_glmer has no such switch
  fit <<- do.call(if (grouped) "stan_glmer" else "stan_glm", c(options, list(
    formula = as.formula(formula), data = quote(dataset), family = family, chains = chains, iter = 2 * draws,
    cores = cores, seed = 1, refresh = 0
  )))
}

fit_lme4 <- function(formula, family) {
  formula <- as.formula(formula)
  fit <<- if (family == "gaussian") lmer(formula, dataset, REML = FALSE) else glmer(formula, dataset, family)
}

fit_quadrature <- function(formula, family) fit <<- glmer(as.formula(formula), dataset, family, nAGQ = 25)

fit_glmmTMB <- function(formula, family) fit <<- glmmTMB(as.formula(formula), dataset, family)

fit_zero_inflated <- function(formula, family) {
  fit <<- glmmTMB(as.formula(formula), dataset, if (grepl("poisson", family)) poisson else nbinom2, ziformula = ~1)
}

fit_stan_gamm4 <- function(formula, family, chains, draws, cores) {
  library(rstanarm)
  fit <<- stan_gamm4(as.formula(formula), family = get(family)(), data = dataset, chains = chains, iter = 2 * draws,
                     cores = cores, seed = 1, refresh = 0)
}

fit_gam <- function(formula, family) fit <<- gam(as.formula(formula), family, dataset, method = "REML")

draws_rstanarm <- function() as.array(fit)

fit_MCMCpack <- function(formula, family, chains, draws, ...) {
  sampler <- switch(family,
    gaussian = MCMCpack::MCMCregress, binomial = MCMCpack::MCMClogit, poisson = MCMCpack::MCMCpoisson
  )
  formula <- as.formula(formula)
  # Chains start at the MLE, so need little burn-in; 2.38 / sqrt(d) is a random walk's optimal scale.
  options <- list(formula, data = quote(dataset), mcmc = draws, burnin = draws %/% 10)
  if (family != "gaussian") options$tune <- 2.38 / sqrt(length(all.vars(formula)))
  fit <<- lapply(seq_len(chains), function(chain) do.call(sampler, c(options, seed = chain)))
}

draws_MCMCpack <- function() aperm(simplify2array(lapply(fit, as.matrix)), c(1, 3, 2))

glmnet_path <- function(family, grid, ...) fit <<- glmnet::glmnet(x, y, family, lambda = grid, ...)

glmnet_converged <- function(family, grid) glmnet_path(family, grid, thresh = 1e-13, maxit = 1e7)

glmnet_cv <- function(family, grid) {
  set.seed(1)
  fit <<- glmnet::cv.glmnet(x, y, family = family, lambda = grid, nfolds = 10)$glmnet.fit
}

coef_glmnet <- function() as.matrix(coef(fit))

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- jsonlite::fromJSON(line)
  do.call(request$name, request$arguments)
  cat("\n<done>\n")
  flush(stdout())
}
