data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real<lower=0> drift_precision;
  real<lower=0> noise_precision;
}
transformed parameters {
  real drift = inv_sqrt(drift_precision);
  real noise = inv_sqrt(noise_precision);
}
model {
  drift_precision ~ gamma(1, 0.01);
  noise_precision ~ gamma(1, 0.1);
  // The Kalman filter.
  real drift_variance = inv(drift_precision);
  real noise_variance = inv(noise_precision);
  real level = 0;
  real variance = 100;
  vector[T] expected;
  vector[T] total;
  for (t in 1:T) {
    expected[t] = level;
    total[t] = variance + noise_variance;
    real gain = variance / total[t];
    level += gain * (y[t] - level);
    variance = gain * noise_variance + drift_variance;
  }
  y ~ normal(expected, sqrt(total));
}
