// A thread takes one point. One output stands for two labels, and holds the log odds of label 1.
// `gradients` reads scores as [output][point] and writes [point][channel]; `log_losses` reads [point][output].
// Weights are at most 2**10, and ONE and MAX_LOSS are 2**20, so every term fits an int32.

HELPER int fixed(float value, float weight) { return int(rint(double(rintf(value * float(ONE))) * weight)); }

KERNEL(THREADS) gradients(float* scores, const float* leaves, const short* nodes, const u8* labels,
                          const float* weights, int* out, i64 points, i64 outputs, i64 channels) {
  const i64 point = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (point >= points) return;
  const auto score = [&](int output) -> float& { return scores[output * points + point]; };
  float top = float(-infinity());
  for (int output = 0; output < outputs; ++output) {
    score(output) += leaves[nodes[point] * outputs + output];
    top = greater(top, score(output));
  }

  const float weight = weights[point];
  out += point * channels;
  const auto write = [&](int output, bool is_true, float probability) {
    out[output] = fixed(float(is_true) - probability, weight);
    out[outputs + output] = fixed(probability * (1 - probability), weight);
  };
  out[2 * outputs] = fixed(1, weight);
  if (outputs == 1) {
    const float odds = plain_exp2(-fabsf(top) * float(LOG2_E));
    write(0, labels[point], (top < 0 ? odds : 1) / (odds + 1));
    return;
  }
  const auto power = [&](int output) { return plain_exp2((score(output) - top) * float(LOG2_E)); };
  float total = 0;
  for (int output = 0; output < outputs; ++output) total += power(output);
  for (int output = 0; output < outputs; ++output) write(output, labels[point] == output, power(output) / total);
}

HELPER double log_loss(const double* scores, int outputs, int label) {
  const int classes = greater(outputs, 2);
  const auto score = [&](int which) { return outputs > 1 ? scores[which] : which ? scores[0] : 0.0; };
  double top = -infinity();
  for (int which = 0; which < classes; ++which) top = greater(top, score(which));
  double total = 0;
  for (int which = 0; which < classes; ++which) total += plain_exp(score(which) - top);
  return lesser(plain_log(total) - (score(label) - top), MAX_LOSS);
}

KERNEL(THREADS) log_losses(double* scores, const double* steps, const u8* labels, const float* weights, i64* sums,
                           i64 turns, i64 points, i64 outputs) {
  const i64 point = i64(blockIdx.x) * THREADS + threadIdx.x;
  for (i64 turn = 0; turn < turns; ++turn) {
    FixedSum paid;
    if (point < points) {
      double* own = scores + point * outputs;
      for (int output = 0; output < outputs; ++output) own[output] += steps[(turn * points + point) * outputs + output];
      paid.add(log_loss(own, outputs, labels[point]) * weights[point]);
    }
    paid = block_sum(paid);
    if (threadIdx.x == 0) {
      add_to(sums + turn, paid.wholes);
      add_to(sums + turns + turn, paid.fractions);
    }
  }
}

// A thread takes one output of one leaf.
KERNEL(THREADS) newton_steps(const i64* sums, float* steps, i64 count, i64 outputs, i64 channels, double penalty,
                             double rate) {
  const i64 own = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (own >= count) return;
  const i64* gradient = sums + own / outputs * channels + own % outputs;
  const double step = double(gradient[0]) / (double(gradient[outputs]) + penalty);
  steps[own] = lesser(greater(step, -MAX_STEP), MAX_STEP) * rate;
}
