// The first kernel writes every row's residuals as [pack][output][point][fit], and the second sums them by code.

// A thread takes one point for one fit. Its cells of `residuals` hold the scores, and then the powers, on the way.
// `losses` and `probabilities` are null unless the pass measures.
KERNEL(THREADS) row_residuals(const u8* codes, const u8* labels, const double* weights, const u8* held_out_by,
                              const double* tables, i64* residuals, i64* losses, double* probabilities, i64 points,
                              i64 packs, i64 outputs, i64 columns, i64 width, i64 code_sets, i64 fits) {
  BlockNumber block;
  const i64 point = block.take(tiles(points, THREADS / PACK)) * (THREADS / PACK) + threadIdx.x / PACK;
  const i64 pack = block.rest;
  const int lane = threadIdx.x % PACK;
  const i64 fit = pack * PACK + lane;
  i64 trained = 0, held_out = 0;
  if (point < points) {
    const auto cell = [&](i64 output) { return residuals + ((pack * outputs + output) * points + point) * PACK + lane; };
    const int label = labels[point];
    double top = outputs > 1 ? -infinity() : -EXP_LIMIT, true_score = 0;
    for (i64 output = 0; output < outputs; ++output) {
      const u8* code = codes + output % code_sets * columns * points + point;
      const double* table = tables + (pack * outputs + output) * columns * width * PACK + lane;
      double score = 0;
      for (i64 column = 0; column < columns; ++column) score += table[(column * width + code[column * points]) * PACK];
      *cell(output) = __double_as_longlong(score);
      top = greater(top, score);
      if (label == (outputs > 1 ? output : 1)) true_score = score;
    }
    double total = outputs > 1 ? 0 : plain_exp(-top);
    for (i64 output = 0; output < outputs; ++output) {
      const double power = outputs > 1 ? plain_exp(__longlong_as_double(*cell(output)) - top) : 1;
      *cell(output) = __double_as_longlong(power);
      total += power;
    }

    const bool trains = held_out_by[point] != fit;
    const double share = 1 / total;
    for (i64 output = 0; output < outputs; ++output) {
      const double probability = __longlong_as_double(*cell(output)) * share;
      const double truth = label == (outputs > 1 ? output : 1);
      *cell(output) = trains ? i64(rint((probability - truth) * weights[point])) : 0;
      if (fit < fits) probabilities[(fit * outputs + output) * points + point] = probability;
    }
    if (losses) {
      const i64 paid = i64(rint(lesser((plain_log(total) + (top - true_score)) * LOSS_SCALE, 1.0) * weights[point]));
      trained = trains ? paid : 0;
      held_out = paid - trained;
    }
  }
  if (!losses) return;
  for (int own = 0; own < PACK; ++own) {
    const i64 of_training = block_sum(lane == own ? trained : 0);
    const i64 of_held_out = block_sum(lane == own ? held_out : 0);
    if (threadIdx.x == 0) {
      add_to(losses + pack * PACK + own, of_training);
      add_to(losses + (packs + pack) * PACK + own, of_held_out);
    }
  }
}

// A block adds a span of points to TILE columns of one table. 64-bit atomics are slow in shared memory, so it keeps
// each sum as two signed halves. The upper one may wrap around, since the whole sum fits 64 bits.
KERNEL(THREADS) sum_by_code(const u8* codes, const i64* residuals, i64* sums, i64 points, i64 outputs, i64 columns,
                            i64 width, i64 code_sets, i64 span) {
  DYNAMIC_SHARED(int, lower);  // [column][code][fit], and then the upper halves
  BlockNumber block;
  const i64 first_column = block.take(tiles(columns, TILE)) * TILE;
  const i64 begin = block.take(tiles(points, span)) * span;
  const i64 table = block.rest;  // of one pack and output
  const int own_columns = lesser<i64>(TILE, columns - first_column);
  const int cells = own_columns * width * PACK;
  int* upper = lower + cells;
  for (int cell = threadIdx.x; cell < 2 * cells; cell += THREADS) lower[cell] = 0;
  __syncthreads();

  codes += (table % outputs % code_sets * columns + first_column) * points;
  const int lane = threadIdx.x % PACK;
  for (i64 point = begin + threadIdx.x / PACK; point < lesser(begin + span, points); point += THREADS / PACK) {
    const i64 residual = residuals[(table * points + point) * PACK + lane];
    if (!residual) continue;
    const int low = int(residual);
    for (int column = 0; column < own_columns; ++column) {
      const int cell = (column * width + codes[column * points + point]) * PACK + lane;
      atomicAdd(upper + cell, int((residual - low + add_and_carry(lower + cell, low)) >> 32));
    }
  }
  __syncthreads();

  sums += (table * columns + first_column) * width * PACK;
  for (int cell = threadIdx.x; cell < cells; cell += THREADS) add_to(sums + cell, i64(upper[cell]) * (1LL << 32) + lower[cell]);
}
