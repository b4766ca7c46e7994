# Simulates rows.csv and writes mgcv's and lme4's answers for it to reference.json. Run it here: Rscript reference.R
suppressMessages({library(mgcv); library(lme4)})
set.seed(1)
n <- 400
d <- data.frame(x = runif(n), z = runif(n), u = rnorm(n), g = sample(c("a", "b", "c"), n, TRUE),
                hour = sample(0:23, n, TRUE), firm = sprintf("f%02d", sample(40, n, TRUE)),
                rater = sample(letters[1:8], n, TRUE), w = sample(4, n, TRUE), years = runif(n, 0.5, 2))
by_level <- function(group, deviation) rnorm(nlevels(factor(group)), 0, deviation)[factor(group)]
f <- 0.7 * sin(5 * d$x)
b <- by_level(d$firm, 0.6)
d$y <- f + 0.5 * cos(d$hour * pi / 12) + 2 * d$x * d$z^2 + 0.3 * d$u * d$z + rnorm(n, 0, 0.5)
d$score <- b + by_level(d$rater, 0.5) + by_level(paste(d$rater, d$g), 0.4) + (1 + by_level(d$firm, 0.9)) * d$x +
  rnorm(n, 0, 0.5)
d$share <- rbinom(n, d$w, plogis(2 * f + b)) / d$w
d$count <- MASS::rnegbin(n, d$years * exp(1 + f + b / 2), 5)
d$amount <- rgamma(n, 8, 8 / (3 + 2 * f))
d$cost <- rTweedie(exp(1 + f), p = 1.4, phi = 1)
d[] <- lapply(d, function(v) if (is.double(v)) signif(v, 4) else v)
d$share <- round(d$share * d$w) / d$w
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("rows.csv", stringsAsFactors = TRUE)
first <- 1:20

additive <- function(args, formula, ...) {
  m <- do.call(gam, list(formula, data = d, method = "REML", ...))
  link <- predict(m, se.fit = TRUE)
  bound <- function(side) m$family$linkinv(link$fit + side * link$se.fit)[first]
  list(args = args, fitted = fitted(m)[first], edf = sum(m$edf), dispersion = m$sig2, reach = abs(bound(1) - bound(-1)) / 2,
       p_values = I(unname(summary(m)$s.table[, 4])))
}
curve <- function(target, name, link, family) {
  args <- list(formula = paste(target, "~ s(x) + z"), family = name, link = link)
  formula <- as.formula(paste(target, "~ s(x, bs = 'cr') + z"))
  if (name == "binomial") return(additive(c(args, weights = "w"), formula, family = family, weights = d$w))
  additive(c(args, if (name == "tweedie") list(power = 1.4)), formula, family = family)
}
smooth <- list(
  additive(list(formula = "y ~ s(x) + s(z, k=5) + s(u) + g", weights = "w"),
           y ~ s(x, bs = "cr") + s(z, bs = "cr", k = 5) + s(u, bs = "cr") + g, weights = d$w),
  additive(list(formula = "y ~ s(x, by=g)"), y ~ g + s(x, by = g, bs = "cr")),
  additive(list(formula = "y ~ s(x) + s(z, by=u)"), y ~ s(x, bs = "cr") + s(z, by = u, bs = "cr")),
  additive(list(formula = "y ~ s(x) + s(hour, cyclic=24)"), y ~ s(x, bs = "cr") + s(hour, bs = "cc"),
           knots = list(hour = c(0, 24))),
  additive(list(formula = "y ~ te(x, z)"), y ~ te(x, z)),
  additive(list(formula = "y ~ s(x) + s(z) + ti(x, z)"), y ~ s(x, bs = "cr") + s(z, bs = "cr") + ti(x, z)),
  additive(list(formula = "y ~ s(x) + s(years)", select = TRUE), y ~ s(x, bs = "cr") + s(years, bs = "cr"), select = TRUE),
  additive(list(formula = "y ~ 0 + g + s(x)"), y ~ 0 + g + s(x, bs = "cr")),
  additive(list(formula = "count ~ s(x) + (1 | firm)", family = "poisson", exposure = "years"),
           count ~ s(x, bs = "cr") + s(firm, bs = "re") + offset(log(years)), family = poisson),
  additive(list(formula = "share ~ s(x) + (1 | firm)", family = "binomial", weights = "w"),
           share ~ s(x, bs = "cr") + s(firm, bs = "re"), family = binomial, weights = d$w),
  curve("share", "binomial", "probit", binomial("probit")),
  curve("share", "binomial", "cloglog", binomial("cloglog")),
  curve("count", "poisson", "sqrt", poisson("sqrt")),
  curve("count", "quasipoisson", "log", quasipoisson),
  curve("count", "negative_binomial", "log", nb()),
  curve("amount", "gaussian", "log", gaussian("log")),
  curve("amount", "gamma", "log", Gamma("log")),
  curve("amount", "gamma", "inverse", Gamma("inverse")),
  curve("amount", "gamma", "identity", Gamma("identity")),
  curve("amount", "inverse_gaussian", "log", inverse.gaussian("log")),
  curve("cost", "tweedie", "log", Tweedie(1.4))
)

linear_mixed <- function(formula, weighted = FALSE) {
  m <- lmer(as.formula(formula), d, weights = if (weighted) d$w)
  parts <- as.data.frame(VarCorr(m))
  list(args = c(list(formula = formula), if (weighted) list(weights = "w")), fitted = unname(fitted(m))[first],
       estimates = unname(fixef(m)), errors = unname(sqrt(diag(as.matrix(vcov(m))))),
       deviations = sort(parts$sdcor[is.na(parts$var2)]), correlations = I(parts$sdcor[!is.na(parts$var2)]))
}
mixed <- list(
  linear_mixed("score ~ x + (1 | firm) + (1 | rater)"),
  linear_mixed("score ~ x + (1 | rater/g) + (1 | firm)"),
  linear_mixed("score ~ x + g + (1 + x | firm) + (1 | rater)"),
  linear_mixed("score ~ x + (1 + x || firm)"),
  linear_mixed("score ~ x + (0 + x | firm)", weighted = TRUE)
)
jsonlite::write_json(list(smooth = smooth, mixed = mixed), "reference.json", digits = I(6), auto_unbox = TRUE)
