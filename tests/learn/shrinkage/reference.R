# Writes reference.json: a simulated table, and glmnet's paths for it. Run it in this folder.
library(glmnet)
set.seed(1)
n <- 90
x <- round(matrix(rnorm(n * 4), n) + rnorm(n), 3)
colnames(x) <- c("a", "b", "c", "d")
eta <- drop(x %*% c(0.5, -0.4, 0.2, 0))
years <- round(runif(n, 0.5, 2), 2)
rows <- data.frame(
  x, years, w = sample(1:3, n, TRUE), level = round(eta + rnorm(n), 3), count = rpois(n, years * exp(eta)),
  event = rbinom(n, 1, plogis(2 * eta)), amount = round(rgamma(n, 3, 3 / exp(eta)), 3),
  kind = letters[max.col(cbind(0, 2 * eta, x[, 4]) + matrix(rlogis(3 * n), n))]
)
lambdas <- c(0.15, 0.04, 0.005)
glmnet.control(epsnr = 1e-14, mxitnr = 500)
path <- function(y, ...) {
  b <- coef(glmnet(x, rows[[y]], weights = rows$w, lambda = lambdas, control = list(thresh = 1e-20, maxit = 1e7), ...))
  if (is.list(b)) c(aperm(simplify2array(lapply(b, as.matrix)), c(3, 1, 2))) else c(as.matrix(b))
}
paths <- list(
  lasso = path("level"),
  mixture = path("level", family = gaussian(), alpha = 0.3),
  factors = path("level", penalty.factor = c(0, 2, 0.5, 1.5)),
  signs = path("level", lower.limits = c(-Inf, 0, -Inf, -Inf), upper.limits = c(Inf, Inf, 0, Inf)),
  poisson = path("count", family = "poisson", offset = log(years), alpha = 0.7),
  logit = path("event", family = "binomial"),
  ridge = path("event", family = "binomial", alpha = 0),
  probit = path("event", family = binomial("probit")),
  gamma = path("amount", family = Gamma("log"), alpha = 0.5),
  multinomial = path("kind", family = "multinomial", alpha = 0.6)
)
jsonlite::write_json(list(rows = as.list(rows), lambdas = lambdas, paths = paths), "reference.json", digits = 10)
