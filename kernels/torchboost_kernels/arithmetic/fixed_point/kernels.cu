// Values lie as [row][point], and a block takes SPAN points of one row. A term is below 2**31, so the 64-bit sums
// hold 2**32 points.

// Magnitudes of floats are in the order of their bits.
KERNEL(THREADS) peak(const int* bits, int* peaks, i64 points) {
  const Share share = own_share(points, SPAN);
  int largest = 0;
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    largest = greater(largest, bits[share.row * points + point] & 0x7fffffff);
  }
  largest = block_max(largest);
  if (threadIdx.x == 0) atomicMax(peaks + share.row, largest);
}

KERNEL(THREADS) quantize(const float* values, const u8* labels, const float* peaks, int* weights, i64* mass,
                         i64 points) {
  const Share share = own_share(points, SPAN);
  const float scale = float(MAX_WEIGHT) / peaks[share.row];
  i64 everywhere = 0;
  i64 on_side = 0;
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    const int weight = int(rintf(values[share.row * points + point] * scale));
    weights[share.row * points + point] = weight;
    everywhere += greater(weight, -weight);
    on_side += labels[point] ? greater(weight, -weight) : 0;
  }
  everywhere = block_sum(everywhere);
  on_side = block_sum(on_side);
  if (threadIdx.x == 0) {
    add_to(mass + 2 * share.row, everywhere - on_side);
    add_to(mass + 2 * share.row + 1, on_side);
  }
}

KERNEL(THREADS) row_losses(const u8* predictions, const u8* labels, const double* costs, const double* weights,
                           const i64* problems, i64* sums, i64 rows, i64 points, i64 classes) {
  const Share share = own_share(points, SPAN);
  const i64 problem = problems[share.row];
  FixedSum paid;
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    const int predicted = predictions[share.row * points + point];
    paid.add(costs[(problem * classes + predicted) * classes + labels[point]] * weights[problem * points + point]);
  }
  paid = block_sum(paid);
  if (threadIdx.x == 0) {
    add_to(sums + share.row, paid.wholes);
    add_to(sums + rows + share.row, paid.fractions);
  }
}
