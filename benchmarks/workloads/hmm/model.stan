data {
  int<lower=1> T;
  int<lower=1> K;
  vector[T] y;
}
parameters {
  row_stochastic_matrix[K, K] A;
  ordered[K] mu;
  vector<lower=0>[K] variances;
}
transformed parameters {
  vector[K] sigma = sqrt(variances);
  vector[K] stay = diagonal(A);
}
model {
  mu ~ normal(0, 5);
  variances ~ inv_gamma(2, 1);
  matrix[K, T] emissions;
  for (k in 1:K) {
    emissions[k] = -log(sigma[k]) - 0.5 * square((y' - mu[k]) / sigma[k]);
  }
  target += hmm_marginal(emissions, A, rep_vector(1.0 / K, K));
}
