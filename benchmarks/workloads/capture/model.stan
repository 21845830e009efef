data {
  int<lower=1> N;
  int<lower=2> T;
  array[N] int<lower=1, upper=T> ringed;
  array[N, T] int<lower=0, upper=1> seen;
}
transformed data {
  // The states are summed out, and the histories are reduced to counts.
  vector[T] survived = rep_vector(0, T);
  vector[T] found = rep_vector(0, T);
  vector[T] last_seen = rep_vector(0, T);
  for (n in 1:N) {
    int last = ringed[n];
    for (t in (ringed[n] + 1):T) {
      if (seen[n, t]) last = t;
    }
    for (t in (ringed[n] + 1):last) {
      survived[t] += 1;
      found[t] += seen[n, t];
    }
    last_seen[last] += 1;
  }
}
parameters {
  vector<lower=0, upper=1>[T] survival;
  vector<lower=0, upper=1>[T] detection;
}
model {
  survival ~ beta(2, 2);
  detection ~ beta(2, 2);
  vector[T] never_again;
  never_again[T] = 1;
  for (back in 1:(T - 1)) {
    int t = T - back + 1;
    never_again[t - 1] = 1 - survival[t] + survival[t] * (1 - detection[t]) * never_again[t];
  }
  target += survived' * log(survival) + found' * log(detection) + (survived - found)' * log1m(detection);
  target += last_seen' * log(never_again);
}
