// Bins lie as [feature][point], splits as [tree][node][3], and leaves as [tree][leaf][output].

// The leaf that a point reaches in one of some trees of `count` leaves, counted over all the trees.
HELPER i64 leaf_of(const u8* bins, const int* splits, i64 points, i64 point, i64 tree, i64 count) {
  int node = 1;  // numbered from 1, so that i has the children 2i and 2i + 1
  while (node < count) {
    const int* split = splits + (tree * (count - 1) + node - 1) * 3;
    node = 2 * node + goes_right(bins[split[0] * points + point], split);
  }
  return tree * count + node - count;
}

KERNEL(THREADS) tree_labels(const u8* bins, const int* splits, const u8* labels, u8* found, i64 points, i64 count) {
  BlockNumber block;
  const i64 point = block.take(tiles(points, THREADS)) * THREADS + threadIdx.x;
  const i64 tree = block.rest;
  if (point < points) found[tree * points + point] = labels[leaf_of(bins, splits, points, point, tree, count)];
}

// A thread walks one point through every tree of one forest, in order, and adds up OUTPUTS of the leaves' values.
KERNEL(THREADS) forest_sums(const u8* bins, const int* splits, const double* leaves, double* sums, i64 points,
                            i64 trees, i64 count, i64 outputs) {
  BlockNumber block;
  const i64 first_output = block.take(tiles(outputs, OUTPUTS)) * OUTPUTS;
  const i64 point = block.take(tiles(points, THREADS)) * THREADS + threadIdx.x;
  const i64 forest = block.rest;
  if (point >= points) return;

  double total[OUTPUTS] = {};
  for (i64 tree = forest * trees; tree < (forest + 1) * trees; ++tree) {
    const double* leaf = leaves + leaf_of(bins, splits, points, point, tree, count) * outputs + first_output;
#pragma unroll
    for (int i = 0; i < OUTPUTS; ++i) {
      if (first_output + i < outputs) total[i] += leaf[i];
    }
  }
#pragma unroll
  for (int i = 0; i < OUTPUTS; ++i) {
    if (first_output + i < outputs) sums[(forest * points + point) * outputs + first_output + i] = total[i];
  }
}
