# Simulates rows.csv and writes R's answers for it to reference.json. Run it in this folder: Rscript reference.R
suppressMessages({library(MASS); library(sandwich); library(lmtest); library(car); library(statmod); library(nnet)})
set.seed(1)
n <- 180
d <- data.frame(x = rnorm(n), z = runif(n), g = sample(c("a", "b", "c"), n, TRUE), side = sample(c("l", "r"), n, TRUE),
                firm = sample(30, n, TRUE), day = sample(n), w = sample(4, n, TRUE), years = runif(n, 0.5, 2),
                i1 = rnorm(n), i2 = rnorm(n), i3 = rnorm(n))
eta <- 0.4 * d$x + 0.3 * (d$g == "b")
u <- rnorm(n)
d$y <- 3 + eta + u * (0.5 + d$z)
d$event <- rbinom(n, 1, plogis(2 * eta))
d$share <- rbinom(n, d$w, plogis(eta)) / d$w
d$count <- rnegbin(n, d$years * exp(1 + eta), 3)
d$amount <- rgamma(n, 4, 4 / exp(2 + eta / 2))
d$cost <- mgcv::rTweedie(exp(eta), p = 1.4, phi = 1.5)
d$kind <- apply(cbind(1, exp(eta), exp(d$z - d$x)), 1, function(p) sample(c("p", "q", "r"), 1, prob = p))
d$rare <- d$event * (d$g != "c")
d$none <- d$count * (d$g != "c")
d$e1 <- d$i1 + 0.5 * d$i2 + u + rnorm(n)
d$e2 <- d$i3 - d$i2 + rnorm(n)
d[] <- lapply(d, function(v) if (is.double(v)) signif(v, 5) else v)
d$share <- round(d$share * d$w) / d$w
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)
tight <- glm.control(1e-14, 200)
errors <- function(v) unname(sqrt(diag(v)))

describe <- function(args, family) {
  f <- as.formula(args$formula)
  d$wt <- if (is.null(args$weights)) 1 else d$w
  d$off <- if (is.null(args$exposure)) 0 else log(d$years)
  fit <- function(f, rows = d) do.call(glm, list(f, family, rows, weights = quote(wt), offset = quote(off), control = tight))
  m <- fit(f)
  known <- family$family %in% c("binomial", "poisson")
  test <- if (known) "Chisq" else "F"
  last <- function(table) table[[ncol(table)]][-1]
  X <- model.matrix(m)
  reach <- if (known) qnorm(0.975) else qt(0.975, m$df.residual)
  bound <- function(j, side) {
    rise <- function(b) glm.fit(X[, -j], m$y, d$wt, start = coef(m)[-j], offset = d$off + b * X[, j], family = family,
                                control = tight)$deviance - m$deviance - summary(m)$dispersion * reach^2
    uniroot(rise, coef(m)[j] + side * c(1, 3) * errors(vcov(m))[j], tol = 1e-11)$root
  }
  link <- predict(m, se.fit = TRUE)
  timed <- fit(f, d[order(d$day), ])
  wald <- linearHypothesis(m, c("x = 0.3", "2 * gb - gc = 0.1"), test = test)
  robust <- linearHypothesis(m, c("gb", "gc"), test = test, vcov. = vcovHC(m, "HC3"))
  list(args = args, estimate = unname(coef(m)),
       errors = c(list(classical = errors(vcov(m))), sapply(paste0("HC", 0:3), function(k) errors(vcovHC(m, k)), simplify = FALSE)),
       cluster = errors(vcovCL(m, d$firm, type = if (family$link == "identity" && family$family == "gaussian") "HC1" else "HC0")),
       newey_west = errors(NeweyWest(timed, 3, prewhite = FALSE)),
       drop1 = last(suppressWarnings(drop1(m, test = test))), anova = last(anova(m, test = test)),
       nested = last(anova(fit(update(f, . ~ x)), m, test = test)),
       segments = last(anova(m, fit(update(f, . ~ . * side)), test = test)),
       overall = last(anova(fit(update(f, . ~ 1)), m, test = test)),
       wald = last(wald), robust_wald = last(robust), vif = unname(vif(m)[, 1]),
       profile = lapply(1:2, function(j) c(bound(j, -1), bound(j, 1))),
       confidence = lapply(1:3, function(i) sort(family$linkinv(link$fit[[i]] + c(-1, 1) * reach * link$se.fit[[i]]))),
       leverage = unname(hatvalues(m))[1:4], studentized = unname(rstudent(m))[1:4],
       standardized = unname(rstandard(m))[1:4], cooks_distance = unname(cooks.distance(m))[1:4])
}
model <- function(y, family, ...) list(formula = paste(y, "~ x + z + g"), family = family, ...)
out <- list(families = list(
  gaussian = describe(model("y", "gaussian"), gaussian()),
  weighted = describe(model("y", "gaussian", weights = "w"), gaussian()),
  gaussian_log = describe(model("amount", "gaussian", link = "log"), gaussian("log")),
  logit = describe(model("event", "binomial"), binomial()),
  probit_trials = describe(model("share", "binomial", link = "probit", weights = "w"), binomial("probit")),
  cloglog_exposure = describe(model("event", "binomial", link = "cloglog", exposure = "years"), binomial("cloglog")),
  quasibinomial = describe(model("I(amount / 50)", "quasibinomial"), quasibinomial()),
  quasibinomial_trials = describe(model("share", "quasibinomial", link = "cloglog", weights = "w"), quasibinomial("cloglog")),
  poisson = describe(model("count", "poisson", exposure = "years"), poisson()),
  quasipoisson = describe(model("count", "quasipoisson", link = "sqrt", weights = "w"), quasipoisson("sqrt")),
  gamma = describe(model("amount", "gamma", weights = "w"), Gamma("log")),
  inverse_gaussian = describe(model("amount", "inverse_gaussian"), inverse.gaussian("log")),
  tweedie = describe(model("cost", "tweedie", power = 1.4, exposure = "years"), tweedie(1.4, 0))))

m <- lm(y ~ x + z + g, d)
p <- coef(summary(m))[-1, 4]
out$adjusted <- list(holm = unname(p.adjust(p, "holm")), bh = unname(p.adjust(p, "BH")), bonferroni = unname(p.adjust(p, "bonferroni")))
out$residual_p <- unname(c(bptest(m)$p.value, dwtest(m, alternative = "two.sided", exact = TRUE, iterations = 200)$p.value,
                           tseries::jarque.bera.test(resid(m))$p.value, shapiro.test(resid(m))$p.value))
out$negative_binomial <- anova(glm.nb(count ~ x, d, control = tight), glm.nb(count ~ x + g, d, control = tight))[2, 8]

m <- multinom(kind ~ x + z + g, d, weights = w, trace = FALSE, reltol = 1e-15, maxit = 1000, Hess = TRUE)
out$multinomial <- list(estimate = c(t(coef(m))), std_error = errors(vcov(m)), deviance = m$deviance, aic = m$AIC,
                        fitted = unname(fitted(m)[1:3, ]), drop1 = Anova(m)[[3]])

firth <- function(y, family) {
  X <- model.matrix(~ x + g, d)
  loss <- function(b) {
    eta <- drop(X %*% b); mu <- family$linkinv(eta)
    sum(family$dev.resids(y, mu, 1)) - determinant(crossprod(X * abs(family$mu.eta(eta)) / sqrt(family$variance(mu))))$modulus[1]
  }
  best <- function(f, k) nlminb(numeric(k), f, control = list(rel.tol = 1e-14))
  full <- best(loss, 4)
  rise <- function(v) best(function(b) loss(c(b, v)), 3)$objective - full$objective - qchisq(0.95, 1)
  list(estimate = full$par, ratio = best(function(b) loss(c(b, 0, 0)), 2)$objective - full$objective,
       profile = sapply(c(-8, 6), function(far) uniroot(rise, full$par[4] + c(0, far), tol = 1e-9)$root))
}
out$firth <- list(logit = firth(d$rare, binomial()), probit = firth(d$rare, binomial("probit")), log = firth(d$none, poisson()))
m <- glm(rare ~ x + g, binomial, d[d$g != "c", ], control = tight)
out$separated <- list(estimate = unname(coef(m)), std_error = errors(vcov(m)), HC0 = errors(vcovHC(m, "HC0")))

likelihood <- function(p) {
  mu <- fitted(glm(cost ~ x + g, tweedie(p, 0), d, control = tight))
  optimize(function(phi) sum(mgcv::ldTweedie(d$cost, mu, p, phi)[, 1]), c(0.1, 10), maximum = TRUE, tol = 1e-8)$objective
}
out$power <- optimize(likelihood, c(1.1, 1.9), maximum = TRUE, tol = 1e-6)$maximum
grid <- expand.grid(y = c(0.01, 1, 300), power = c(1.05, 1.5, 1.95), dispersion = c(0.02, 3))
grid$log_density <- mapply(function(y, p, phi) mgcv::ldTweedie(y, y, p, phi)[, 1], grid$y, grid$power, grid$dispersion)
out$density <- grid

first <- lm(cbind(e1, e2) ~ x + g + i1 + i2 + i3, d, weights = w)
X <- model.matrix(~ e1 + e2 + x + g, d); H <- X; H[, 2:3] <- fitted(first)
B <- solve(crossprod(H * sqrt(d$w))); b <- B %*% crossprod(H, d$w * d$y); e <- drop(d$y - X %*% b)
scores <- H * d$w * e
plain <- lm(y ~ e1 + e2 + x + g, d, weights = w)
strength <- function(v) anova(lm(v ~ x + g, d, weights = w), lm(v ~ x + g + i1 + i2 + i3, d, weights = w))$F[2]
out$iv <- list(estimate = c(b), errors = list(
  classical = errors(B * sum(d$w * e^2) / (n - 6)), HC1 = errors(B %*% crossprod(scores) %*% B * n / (n - 6)),
  cluster = errors(B %*% crossprod(rowsum(scores, d$firm)) %*% B * 30 / 29 * (n - 1) / (n - 6))),
  tests = c(strength(d$e1), strength(d$e2), anova(plain, update(plain, . ~ . + resid(first)))$F[2],
            n * summary(lm(e ~ x + g + i1 + i2 + i3, d, weights = w))$r.squared))
jsonlite::write_json(out, "reference.json", digits = I(11), auto_unbox = TRUE)
