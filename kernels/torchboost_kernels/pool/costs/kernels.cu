// The sum of `size` values that lie `stride` apart, in the order of `ordered_sum`. It overwrites them.
HELPER double ordered_sum(double* values, int size, int stride) {
  for (; size > 1; size /= 2) {
    for (int i = 0; i < size / 2; ++i) values[i * stride] += values[(size / 2 + i) * stride];
    if (size % 2) values[0] += values[(size - 1) * stride];
  }
  return values[0];
}

// A block takes one hypothesis in one problem. It adds the confusion matrix in shared memory as 32-bit
// [cell][copy], so that the threads of a warp add to different words, with 64-bit cells for the carries.
KERNEL(THREADS) cost_sums(const u8* rows, const int* weights, const u8* labels, const double* costs, double* sums,
                            i64 pools, i64 count, i64 points, i64 problems, i64 classes_, i64 copies_) {
  DYNAMIC_SHARED(i64, carries);
  const int classes = classes_;
  const int copies = copies_;
  const int cells = classes * classes;
  int* narrow = reinterpret_cast<int*>(carries + cells);
  double* paid = reinterpret_cast<double*>(carries);  // each cell takes the place of its carry
  BlockNumber block;  // neighbours share their row, which then stays in L2
  const i64 problem = block.take(problems);
  const u8* row = rows + (problem % pools * count + block.rest) * points;

  for (int cell = threadIdx.x; cell < cells; cell += THREADS) carries[cell] = 0;
  for (int at = threadIdx.x; at < cells * copies; at += THREADS) narrow[at] = 0;
  __syncthreads();
  const int copy = threadIdx.x % copies;
  for (i64 point = threadIdx.x; point < points; point += THREADS) {
    const int cell = row[point] * classes + labels[point];
    add_to(carries + cell, add_and_carry(narrow + cell * copies + copy, weights[problem * points + point]));
  }
  __syncthreads();
  for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
    i64 mass = carries[cell];
    for (int other = 0; other < copies; ++other) mass += narrow[cell * copies + other];
    carries[cell] = __double_as_longlong(double(mass) * costs[problem * cells + cell]);
  }
  __syncthreads();
  if (int(threadIdx.x) < classes) ordered_sum(paid + threadIdx.x * classes, classes, 1);
  __syncthreads();
  if (threadIdx.x == 0) sums[problem * count + block.rest] = ordered_sum(paid, classes, classes);
}
