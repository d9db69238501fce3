# One fit of refund's pffr, for families.py. Usage: Rscript families.R FOLDER FAMILY gam|bam SPLINES
# The folder holds y, the scalars z and z_new, and perhaps an input curve x and x_new, and each row's subject.
suppressMessages({library(refund); library(mgcv)})
args <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(args[1], paste0(name, ".csv"))
read <- function(name) unname(as.matrix(read.csv(path(name), header = FALSE)))
write <- function(values, name) write.table(values, path(name), sep = ",", row.names = FALSE, col.names = FALSE)

inputs <- function(suffix) {
  found <- list()
  if (file.exists(path("z"))) found <- as.list(as.data.frame(read(paste0("z", suffix))))
  if (file.exists(path("x"))) found$X <- read(paste0("x", suffix))
  found
}
train <- inputs("")
new <- inputs("_new")
terms <- sub("^X$", "ff(X)", names(train))
if (file.exists(path("subject"))) {
  train$subject <- factor(read("subject")[, 1])
  new$subject <- train$subject[rep(1, NROW(new[[1]]))]
  terms <- c(terms, "s(subject, bs = 're')")
}
train$Y <- read("y")
tgrid <- seq(0, 1, length.out = ncol(train$Y))
family <- switch(args[2],
  gaussian = gaussian(), binomial = binomial(), poisson = poisson(), negative_binomial = nb(), gamma = Gamma("log")
)
along <- list(bs = "ps", k = as.integer(args[4]), m = c(2, 1))
seconds <- system.time(
  fit <- pffr(reformulate(terms, "Y"), yind = tgrid, data = train, family = family, algorithm = args[3], bs.yindex = along)
)
write(predict(fit, newdata = new, type = "link"), "link")
write(sum(seconds[1:2]), "seconds")
