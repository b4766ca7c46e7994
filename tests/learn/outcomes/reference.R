# Simulates rows.csv and writes R's answers for it to reference.json. Run it in this folder: Rscript reference.R
suppressMessages({library(MASS); library(pscl)})
set.seed(1)
n <- 400
d <- data.frame(x = round(rnorm(n), 3), z = round(runif(n), 3), g = sample(c("a", "b", "c"), n, TRUE),
                w = sample(3, n, TRUE), years = round(runif(n, 0.5, 2), 2))
eta <- 0.6 * d$x + 0.4 * (d$g == "b")
d$grade <- cut(2 * eta + rlogis(n), c(-Inf, -1, 0.3, 2, Inf), c("poor", "fair", "good", "excellent"))
d$count <- rnegbin(n, d$years * exp(0.8 + eta), 2.5) * rbinom(n, 1, plogis(2 - 2.5 * d$z))
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)
errors <- function(m) unname(sqrt(diag(vcov(m))))
tight <- list(reltol = 1e-15, maxit = 5000)

ordinal <- function(weights) {
  d$wt <- weights
  m <- polr(grade ~ x + z + g, d, weights = wt, Hess = TRUE, control = tight)
  dropped <- sapply(c(grade ~ z + g, grade ~ x + g, grade ~ x + z), function(f) AIC(polr(f, d, weights = wt, control = tight)))
  list(estimate = unname(c(coef(m), m$zeta)), std_error = errors(m), log_likelihood = c(logLik(m)), aic = AIC(m),
       null_deviance = deviance(polr(grade ~ 1, d, weights = wt)), fitted = unname(head(fitted(m))), dropped = dropped)
}

# Brant's test as his paper gives it, from glm's fits at each threshold.
X <- model.matrix(~ x + z + g, d)
fits <- lapply(1:3, function(k) glm(as.integer(grade) > k ~ x + z + g, binomial, d, control = list(epsilon = 1e-14)))
block <- function(k, l) {
  shared <- fitted(fits[[max(k, l)]]) - fitted(fits[[k]]) * fitted(fits[[l]])
  (vcov(fits[[k]]) %*% crossprod(X, X * shared) %*% vcov(fits[[l]]))[-1, -1]
}
V <- do.call(rbind, lapply(1:3, function(k) do.call(cbind, lapply(1:3, function(l) block(k, l)))))
slopes <- unlist(lapply(fits, function(m) coef(m)[-1]))
brant <- sapply(list(1:4, 1, 2, 3:4), function(columns) {
  D <- kronecker(cbind(1, -diag(2)), diag(4)[columns, , drop = FALSE])
  c(t(D %*% slopes) %*% solve(D %*% V %*% t(D), D %*% slopes))
})

two_part <- function(fit, control, formula, dist, weights = rep(1, n), ...) {
  d$wt <- weights
  environment(formula) <- environment()
  m <- fit(formula, d, weights = wt, dist = dist, control = control(reltol = 1e-15), ...)
  list(estimate = unname(coef(m)), std_error = errors(m), log_likelihood = c(logLik(m)), aic = AIC(m),
       theta = unname(c(m$theta, NA)[1]), fitted = unname(head(fitted(m))),
       probabilities = unname(head(predict(m, type = "prob", at = 0:3))))
}
hurdled <- function(...) two_part(hurdle, hurdle.control, ...)
inflated <- function(...) two_part(zeroinfl, zeroinfl.control, ...)

jsonlite::write_json(list(
  ordinal = ordinal(rep(1, n)), weighted_ordinal = ordinal(d$w), brant = brant,
  hurdle_poisson = hurdled(count ~ x + g, "poisson"),
  hurdle_negative_binomial = hurdled(count ~ x + g | z, "negbin", d$w),
  hurdle_exposure = hurdled(count ~ x + g + offset(log(years)) | z + offset(log(years)), "negbin", link = "cloglog"),
  inflated_poisson = inflated(count ~ x + g | z, "poisson", d$w),
  inflated_negative_binomial = inflated(count ~ x + g | z + x, "negbin"),
  inflated_exposure = inflated(count ~ x + g + offset(log(years)) | 1, "negbin")
), "reference.json", digits = I(9), auto_unbox = TRUE)
