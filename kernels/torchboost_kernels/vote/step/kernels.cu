// A block takes one fit, except in `sweep_blocks`. Float sums run from the first term to the last, as on every path.

KERNEL(THREADS) score_tables(const double* weights, const i64* starts, const i64* cells, const double* sizes,
                             double* tables, i64 fits, i64 count, i64 columns, i64 width) {
  const i64 fit = blockIdx.x;
  double* table = tables + fit / PACK * columns * width * PACK + fit % PACK;
  for (i64 cell = threadIdx.x; cell < columns * width; cell += THREADS) table[cell * PACK] = 0;
  if (fit >= fits) return;
  __syncthreads();
  for (i64 voter = threadIdx.x; voter < count; voter += THREADS) {
    const double weight = weights[fit * count + voter];
    for (i64 jump = starts[voter]; weight != 0 && jump < starts[voter + 1]; ++jump) {
      atomicAdd(table + cells[jump] * PACK, rint(weight * sizes[jump] * GRID) / GRID);  // exact, so in any order
    }
  }
  __syncthreads();
  for (i64 column = threadIdx.x; column < columns; column += THREADS) {
    double level = 0;
    for (i64 cell = column * width; cell < (column + 1) * width; ++cell) table[cell * PACK] = level += table[cell * PACK];
  }
}

KERNEL(THREADS) voter_gradients(const i64* sums, const i64* starts, const i64* cells, const double* sizes,
                                const double* masses, i64* from_code_on, double* gradient, i64 count, i64 columns,
                                i64 width) {
  const i64 fit = blockIdx.x;
  sums += fit / PACK * columns * width * PACK + fit % PACK;
  from_code_on += fit * columns * width;
  for (i64 column = threadIdx.x; column < columns; column += THREADS) {
    i64 level = 0;
    for (i64 cell = (column + 1) * width - 1; cell >= column * width; --cell) from_code_on[cell] = level += sums[cell * PACK];
  }
  __syncthreads();
  for (i64 voter = threadIdx.x; voter < count; voter += THREADS) {
    double total = 0;
    for (i64 jump = starts[voter]; jump < starts[voter + 1]; ++jump) total += double(from_code_on[cells[jump]]) * sizes[jump];
    gradient[fit * count + voter] = total / masses[fit];
  }
}

// ---- The step. Its three kernels share `work`, which has a row of `outputs + voters` values for each fit.

template <class Term> HELPER double sum_in_order(i64 begin, i64 end, Term term) {
  double total = 0;
  for (i64 i = begin; i < end; ++i) total += term(i);
  return total;
}

// Compares the curvature that the last move met with to what the metric predicts.
KERNEL(THREADS) set_stiffness(const double* ahead, const double* last_ahead, const double* last_gradient,
                              double* stiffness, const bool* done, const double* gradient, const i64* blocks,
                              const double* gram, const double* means, const double* totals, double* work, i64 outputs,
                              i64 voters, i64 block_count, i64 row) {
  const i64 fit = blockIdx.x;
  if (done[fit]) return;
  const i64 own = fit * (outputs + voters);
  const auto move = [&](i64 i) { return ahead[own + i] - last_ahead[own + i]; };
  for (i64 output = threadIdx.x; output < outputs; output += THREADS) {
    const double shift =
        move(output) + sum_in_order(0, voters, [&](i64 v) { return move(outputs + v) * means[v * outputs + output]; });
    work[own + output] = shift * shift * totals[output];
  }
  for (i64 block = 0; block < block_count; ++block) {
    const i64 voter = blocks[block] + threadIdx.x;
    if (voter >= blocks[block + 1]) continue;
    const auto term = [&](i64 v) { return move(outputs + v) * gram[v * row + threadIdx.x]; };
    work[own + outputs + voter] = move(outputs + voter) * sum_in_order(blocks[block], blocks[block + 1], term);
  }
  __syncthreads();
  if (threadIdx.x) return;
  const i64 count = outputs + voters;
  const double met = sum_in_order(0, count, [&](i64 i) { return move(i) * (gradient[own + i] - last_gradient[own + i]); });
  const double predicted = sum_in_order(0, count, [&](i64 i) { return work[own + i]; });
  const double relaxed = greater(stiffness[fit] * RELAXATION, MIN_STIFFNESS);
  stiffness[fit] = predicted > 0 ? greater(relaxed, SAFETY_FACTOR * met / predicted) : relaxed;
}

// A block takes one block of voters for one fit, and a thread holds one voter's weight and slope.
KERNEL(THREADS, 1) sweep_blocks(const double* ahead, const double* stiffness, const bool* done, const double* gradient,
                             const i64* blocks, const double* gram, const double* means, const double* penalties,
                             const double* tolerance, double* work, i64 outputs, i64 voters, i64 block_count, i64 row) {
  __shared__ double changes[2];  // a change is read while the next is written
  BlockNumber number;
  const i64 block = number.take(block_count);
  const i64 fit = number.rest;
  if (done[fit]) return;
  const i64 first = blocks[block], end = blocks[block + 1];
  const i64 voter = first + threadIdx.x;
  const bool is_member = voter < end;
  const i64 own = fit * (outputs + voters) + outputs;
  double weight = 0, slope = 0;
  if (is_member) {
    weight = greater(ahead[own + voter], 0.0);
    const auto of_mean = [&](i64 output) { return gradient[own - outputs + output] * means[voter * outputs + output]; };
    const auto of_clamp = [&](i64 v) { return (greater(ahead[own + v], 0.0) - ahead[own + v]) * gram[v * row + threadIdx.x]; };
    slope = (gradient[own + voter] + penalties[fit * voters + voter] - sum_in_order(0, outputs, of_mean)) / stiffness[fit];
    slope += sum_in_order(first, end, of_clamp);
  }

  const double enough = SWEEP_PRECISION * tolerance[fit] / stiffness[fit];
  int turn = 0;
  for (int sweep = 0; sweep < MAX_SWEEPS; ++sweep) {
    double largest = 0;
    for (i64 v = first; v < end; ++v, turn ^= 1) {
      const double curvature = gram[v * row + v - first];
      if (v == voter) {
        const double best = greater(weight - slope / curvature, 0.0);
        changes[turn] = best - weight;
        weight = best;
      }
      __syncthreads();
      if (is_member) slope += changes[turn] * gram[v * row + threadIdx.x];
      largest = greater(largest, fabs(changes[turn]) * curvature);
    }
    if (largest <= enough) break;
  }
  if (is_member) work[own + voter] = weight;
}

// Finds the intercepts that go with the voters' new weights in `work`, and then moves.
KERNEL(THREADS) take_step(double* weights, double* ahead, double* last_ahead, double* last_gradient,
                          const double* stiffness, double* ages, bool* done, const double* gradient, const double* means,
                          const double* totals, const double* penalties, const double* tolerance, double* work,
                          i64 outputs, i64 voters) {
  const i64 fit = blockIdx.x;
  if (done[fit]) return;
  const i64 count = outputs + voters;
  const i64 own = fit * count;
  for (i64 output = threadIdx.x; output < outputs; output += THREADS) {
    const auto drift = [&](i64 v) { return (work[own + outputs + v] - ahead[own + outputs + v]) * means[v * outputs + output]; };
    const double step = gradient[own + output] / (totals[output] * stiffness[fit]);
    work[own + output] = ahead[own + output] - step - sum_in_order(0, voters, drift);
  }
  __syncthreads();

  double rise = 0, steepest = 0;  // every thread finds them for itself
  for (i64 i = 0; i < count; ++i) {
    double slope = gradient[own + i];
    if (i >= outputs) {
      slope += penalties[fit * voters + i - outputs];
      if (work[own + i] <= 0) slope = lesser(slope, 0.0);
    }
    rise += slope * (work[own + i] - weights[own + i]);
    steepest = greater(steepest, fabs(slope));
  }
  const double age = rise > 0 ? 0 : ages[fit];
  __syncthreads();

  for (i64 i = own + threadIdx.x; i < own + count; i += THREADS) {
    last_ahead[i] = ahead[i];
    last_gradient[i] = gradient[i];
    ahead[i] = work[i] + age / (age + LAG) * (work[i] - weights[i]);
    weights[i] = work[i];
  }
  if (threadIdx.x) return;
  ages[fit] = age + 1;
  done[fit] = steepest <= tolerance[fit];
}
