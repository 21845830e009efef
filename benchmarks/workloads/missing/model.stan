data {
  int<lower=1> N;
  int<lower=1> K;
  vector[N] kind;  // NaN where it is blank.
  vector[N] x;
  vector[N] y;
}
transformed data {
  // The rows with a label come first.
  array[N] int place;
  array[K] int counts = zeros_int_array(K);
  int known = 0;
  for (i in 1:N) {
    if (is_nan(kind[i])) {
      place[N + 1 - (i - known)] = i;
    } else {
      known += 1;
      place[known] = i;
      counts[to_int(kind[i])] += 1;
    }
  }
  int blank = N - known;
  array[known] int label = to_int(to_array_1d(kind[place[:known]]));
  matrix[known, 1] x_known = to_matrix(x[place[:known]]);
  vector[known] y_known = y[place[:known]];
  vector[blank] x_blank = x[place[known + 1:]];
  vector[blank] y_blank = y[place[known + 1:]];
}
parameters {
  simplex[K] share;
  vector[K] effect;
  real slope;
  real<lower=0> sigma;
}
model {
  effect ~ normal(0, 5);
  slope ~ normal(0, 5);
  sigma ~ student_t(3, 0, 1);
  counts ~ multinomial(share);
  y_known ~ normal_id_glm(x_known, effect[label], [slope]', sigma);
  // normal_lpdf sums over a vector, so the density of each row is written out.
  vector[blank] rest = (y_blank - slope * x_blank) / sigma;
  vector[blank] total = log(share[1]) - 0.5 * square(rest - effect[1] / sigma);
  for (k in 2:K) {
    total = log_sum_exp(total, log(share[k]) - 0.5 * square(rest - effect[k] / sigma));
  }
  target += sum(total) - blank * log(sigma);
}
