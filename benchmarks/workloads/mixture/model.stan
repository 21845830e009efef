data {
  int<lower=1> N;
  int<lower=1> K;
  vector[N] y;
}
parameters {
  simplex[K] w;
  ordered[K] mu;
  vector<lower=0>[K] variances;
}
transformed parameters {
  vector[K] sigma = sqrt(variances);
}
model {
  w ~ dirichlet(rep_vector(2, K));
  mu ~ normal(0, 5);
  variances ~ inv_gamma(2, 1);
  // normal_lpdf sums over a vector, so the density of each row is written out.
  vector[N] total = log(w[1] / sigma[1]) - 0.5 * square((y - mu[1]) / sigma[1]);
  for (k in 2:K) {
    total = log_sum_exp(total, log(w[k] / sigma[k]) - 0.5 * square((y - mu[k]) / sigma[k]));
  }
  target += sum(total);
}
