// A block bins ROWS rows of 32 columns. It reads them in the order in which they lie, keeps them in shared
// memory, and writes each column's bins in one run. The extra row keeps both ways free of bank conflicts.
KERNEL(THREADS) bin_features(const void* features, i64 item_bytes, i64 by_column, const double* edges, u8* bins,
                             i64 points, i64 columns) {
  DYNAMIC_SHARED(double, tile);  // [32][ROWS + 1]
  BlockNumber block;
  const i64 first_column = block.take(tiles(columns, WARP)) * WARP;
  const i64 first_row = i64(block.rest) * ROWS;

  for (int cell = threadIdx.x; cell < WARP * ROWS; cell += THREADS) {
    const int across = by_column ? cell / ROWS : cell % WARP;
    const int down = by_column ? cell % ROWS : cell / WARP;
    const i64 column = first_column + across;
    const i64 row = first_row + down;
    if (column >= columns || row >= points) continue;
    const i64 at = by_column ? column * points + row : row * columns + column;
    tile[across * (ROWS + 1) + down] =
        item_bytes == 4 ? static_cast<const float*>(features)[at] : static_cast<const double*>(features)[at];
  }
  __syncthreads();

  for (int cell = threadIdx.x; cell < WARP * ROWS; cell += THREADS) {
    const i64 column = first_column + cell / ROWS;
    const i64 row = first_row + cell % ROWS;
    if (column >= columns || row >= points) continue;
    const double value = tile[cell / ROWS * (ROWS + 1) + cell % ROWS];
    int below = 0;
    for (int step = 128; step; step /= 2) {
      if (edges[column * 255 + below + step - 1] < value) below += step;
    }
    bins[column * points + row] = value == value ? below + 1 : 0;
  }
}
