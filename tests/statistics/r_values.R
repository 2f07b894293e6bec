# Writes r_values.json. Run `Rscript r_values.R` in this folder; the tests themselves need no R.
# Needs brglm2, car, jsonlite, MASS, ordinal, pROC and sandwich.

sorted <- function(d) {
  d[] <- lapply(d, function(x) if (is.factor(x)) factor(as.character(x), sort(levels(x), method = "radix")) else x)
  d
}
exact <- function(formula, data, ...) {
  data <- cbind(data, ...)
  call <- bquote(glm(.(formula), binomial, .(data), epsilon = 1e-14, maxit = 200))
  if ("w" %in% names(data)) call$weights <- quote(w)
  call$start <- coef(eval(call))
  eval(call)
}
errors <- function(covariance) sqrt(diag(covariance))
described <- function(m) list(estimate = coef(m), std_error = errors(vcov(m)), loglik = c(logLik(m)))
robust <- function(m) sapply(c("HC0", "HC1", "HC3"), function(t) errors(sandwich::vcovHC(m, type = t)), simplify = FALSE)
by_row <- function(m) list(
  leverage = hatvalues(m), pearson_residual = residuals(m, "pearson"),
  deviance_residual = residuals(m, "deviance"), cooks_distance = cooks.distance(m)
)
dropped <- function(table) list(term = rownames(table)[-1], df = table$Df[-1], statistic = table$LRT[-1], aic = table$AIC[-1])

# Limits at which `rise(j, value)`, the deviance with coefficient j held less the least, is 3.84.
limits <- function(estimate, error, rise) {
  side <- function(sign) sapply(seq_along(estimate), function(j) {
    far <- function(d) rise(j, estimate[j] + sign * d * error[j]) - qchisq(0.95, 1)
    estimate[j] + sign * error[j] * uniroot(far, c(0.5, 2.5), extendInt = "upX", tol = 1e-11)$root
  })
  list(ci_low = side(-1), ci_high = side(1))
}

births <- sorted(transform(MASS::birthwt, race = factor(race, labels = c("white", "black", "other"))))
values <- list()

m <- exact(low ~ age + log(lwt) + race + smoke + ht + age:smoke, births)
X <- model.matrix(m)
link <- predict(m, se.fit = TRUE)
roc <- pROC::roc(m$y, fitted(m), levels = 0:1, direction = "<")
values$births <- c(described(m), list(
  robust = robust(m), rows = by_row(m), dropped = dropped(drop1(m, test = "LRT")),
  gvif = suppressMessages(car::vif(m))[, 1],
  low = plogis(link$fit - qnorm(0.975) * link$se.fit), high = plogis(link$fit + qnorm(0.975) * link$se.fit),
  auc = c(pROC::ci.auc(roc, method = "delong")),
  profile = limits(coef(m), errors(vcov(m)), function(j, value) {
    glm.fit(X[, -j], m$y, offset = value * X[, j], family = binomial(), control = list(epsilon = 1e-14))$deviance - deviance(m)
  })
))

full <- low ~ age + lwt + race + smoke + ptl + ht + ui + ftv + race:smoke + age:ftv
for (direction in c("backward", "forward", "both")) for (criterion in c("aic", "bic")) {
  start <- glm(if (direction == "forward") low ~ 1 else full, binomial, births)
  s <- step(start, list(lower = ~1, upper = full), direction = direction, trace = 0,
            k = if (criterion == "aic") 2 else log(nrow(births)))
  values$steps[[direction]][[criterion]] <- list(step = I(s$anova$Step), score = I(s$anova$AIC))
}

cancers <- sorted(transform(esoph, n = ncases + ncontrols, agegp = as.integer(agegp), w = 1))
m <- exact(cbind(ncases, ncontrols) ~ agegp + alcgp, cancers)
values$trials <- c(described(m), list(
  aic = AIC(m), bic = BIC(m), deviance = deviance(m), null_deviance = m$null.deviance,
  robust = robust(m), rows = by_row(m), dropped = dropped(drop1(m, test = "LRT"))
))

bacteria <- sorted(MASS::bacteria)
m <- exact(y ~ ap + hilo + week, bacteria)
values$clusters <- errors(sandwich::vcovCL(m, bacteria$ID))
m <- suppressWarnings(exact(y ~ ap + hilo + week, bacteria, w = 1 / (1 + bacteria$week)))
values$survey <- c(described(m)["estimate"], list(robust = robust(m)))

firth <- function(formula, data) glm(formula, binomial, data, method = brglm2::brglmFit, type = "AS_mean", epsilon = 1e-11, maxit = 5000, slowit = 0.5, start = rep(0, 4))
m <- firth(low ~ lwt + smoke + I(ptl == 3), births)
X <- model.matrix(m)
penalised <- function(b) {
  p <- plogis(c(X %*% b))
  -2 * sum(dbinom(m$y, 1, p, log = TRUE)) - c(determinant(crossprod(X * sqrt(p * (1 - p))))$modulus)
}
held <- function(j, value) {
  b <- coef(m)[-j]
  for (again in 1:3) b <- optim(b, function(b) penalised(append(b, value, j - 1)), method = "BFGS",
                                control = list(reltol = 1e-15, parscale = errors(vcov(m))[-j], ndeps = rep(1e-5, 3)))$par
  penalised(append(b, value, j - 1)) - penalised(coef(m))
}
values$firth <- c(described(m), list(profile = limits(coef(m), errors(vcov(m)), held), statistic = sapply(2:4, held, 0)))

m <- brglm2::brmultinom(Species ~ Petal.Length + Sepal.Width, iris, type = "AS_mean", epsilon = 1e-12, maxit = 5000)
values$firth_multinomial <- list(estimate = c(t(coef(m))), std_error = errors(vcov(m)))

housing <- transform(sorted(MASS::housing), Sat = MASS::housing$Sat)
control <- list(gradTol = 1e-10, relTol = 1e-12)
m <- ordinal::clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq, control = control)
people <- housing[rep(seq_len(nrow(housing)), housing$Freq), ]
each <- MASS::polr(Sat ~ Infl + Type + Cont, people, Hess = TRUE, control = list(reltol = 1e-15))
X <- model.matrix(~ Infl + Type + Cont, housing)[, -1]
values$ordinal <- c(described(m), list(
  dropped = dropped(drop1(m, test = "Chi")), gvif = car::vif(each)[, 1],
  HC0 = errors(sandwich::sandwich(each))[c(7:8, 1:6)],
  profile = limits(m$beta, errors(vcov(m))[-(1:2)], function(j, value) {
    d <- list(Sat = housing$Sat, Z = X[, -j], o = value * X[, j], Freq = housing$Freq)
    2 * (m$logLik - ordinal::clm(Sat ~ Z + offset(o), data = d, weights = Freq, control = control)$logLik)
  })
))

new <- data.frame(lwt = c(60, 130, 300), age = c(10, 25, 50))
for (terms in c("poly(age, 3)", "splines::ns(lwt, 4)", "splines::ns(lwt, knots = c(110, 150))",
                "splines::bs(lwt, 5)", "scale(lwt)", "cut(age, c(-Inf, 20, 25, Inf))")) {
  m <- exact(as.formula(paste("low ~", terms)), births)
  values$transforms[[terms]] <- c(described(m), list(link = suppressWarnings(predict(m, new))))
}

writeLines(jsonlite::toJSON(values, digits = I(11), auto_unbox = TRUE), "r_values.json")
