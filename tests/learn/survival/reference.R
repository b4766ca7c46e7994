# Simulates rows.csv and writes the answers of R's survival package for it to reference.json.
# Run it here: Rscript reference.R
library(survival)
set.seed(1)
n <- 300
d <- data.frame(x = rnorm(n), age = round(runif(n, 30, 80)), g = sample(c("a", "b", "c"), n, TRUE),
                site = sample(c("north", "south"), n, TRUE), ward = sample(2, n, TRUE), family = sample(60, n, TRUE),
                w = sample(3, n, TRUE), share = runif(n, 0.5, 2), shift = rnorm(n, 0, 0.3))
risk <- exp(0.7 * d$x + 0.02 * (d$age - 55) + 0.5 * (d$g == "b") + rnorm(60, 0, 0.4)[d$family])
ends <- 10 * (rexp(n) / risk)^ifelse(d$site == "north", 0.7, 1.2)
d$days <- pmin(ends, runif(n, 0, 30))
d$died <- as.integer(d$days == ends)
d$weeks <- floor(d$days)
d[] <- lapply(d, function(v) if (is.double(v)) signif(v, 5) else v)
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("rows.csv", stringsAsFactors = TRUE)
d$w <- as.double(d$w)
times <- c(2, 5, 12)

case <- function(args, m) {
  curves <- lapply(1:4, function(row) summary(survfit(m, d[row, ], conf.type = "log-log"), times, extend = TRUE))
  along <- function(name) unlist(lapply(curves, `[[`, name))
  list(args = args, estimate = I(unname(coef(m))), std_error = I(unname(sqrt(diag(vcov(m))))), log_likelihood = m$loglik,
       concordance = unname(m$concordance[c("concordance", "std")]), proportional = unname(cox.zph(m)$table[, "chisq"]),
       survival = along("surv"), lower = along("lower"), upper = along("upper"))
}
cox <- list(
  case(list(formula = "days ~ x + age + g"), coxph(Surv(days, died) ~ x + age + g, d)),
  case(list(formula = "weeks ~ x + age + g"), coxph(Surv(weeks, died) ~ x + age + g, d)),
  case(list(formula = "weeks ~ x + g", ties = "breslow", weights = "w"),
       coxph(Surv(weeks, died) ~ x + g, d, w, ties = "breslow")),
  case(list(formula = "weeks ~ x + g", weights = "w"), coxph(Surv(weeks, died) ~ x + g, d, w)),
  case(list(formula = "weeks ~ x + g", weights = "share"), coxph(Surv(weeks, died) ~ x + g, d, share)),
  case(list(formula = "weeks ~ x + g", strata = "site", group = "family"),
       coxph(Surv(weeks, died) ~ x + g + strata(site), d, cluster = family)),
  case(list(formula = "days ~ x + g + x:g", strata = c("site", "ward"), offset = "shift"),
       coxph(Surv(days, died) ~ x * g + strata(site, ward) + offset(shift), d))
)

m <- coxph(Surv(weeks, died) ~ x + g + strata(site), d)
hazard <- basehaz(m, centered = FALSE)
hazard <- hazard[hazard$hazard > ave(hazard$hazard, hazard$strata, FUN = function(h) c(0, head(h, -1))), ]

m <- coxph(Surv(weeks, died) ~ x + age + g, d)
curve <- summary(survfit(Surv(weeks, died) ~ 1, d, conf.type = "log-log"), times)
# brier() would predict from Breslow's baseline, whatever the model's ties.
chance <- 1 - c(summary(survfit(m, d), times = 5.5)$surv)
weight <- rttright(Surv(weeks, died) ~ 1, d, times = 5.5)
happened <- d$weeks <= 5.5 & d$died == 1
score <- function(p) weighted.mean((happened - p)^2, weight)

answers <- list(cox = cox, times = times, baseline = list(time = hazard$time, hazard = hazard$hazard),
                kaplan_meier = list(survival = curve$surv, low = curve$lower, high = curve$upper),
                brier = list(horizon = 5.5, score = score(chance), skill = 1 - score(chance) / score(weighted.mean(happened, weight))))
jsonlite::write_json(answers, "reference.json", digits = I(8), auto_unbox = TRUE)
