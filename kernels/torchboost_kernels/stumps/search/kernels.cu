// Stumps are numbered as reference.py says. With two labels there is one group, whose sums are signed.
// The histogram lies as [group][feature][bin][problem]. Under 2**34 points, its sums are exact as doubles.

// The first label of least cost for the points whose sum in each group is `mass(group)`.
template <class Mass> HELPER Least cheapest_label(const double* costs, int groups, Mass mass) {
  Least cheapest;
  if (groups == 1) {
    cheapest.offer(0, 0);
    cheapest.offer(double(mass(0)), 1);
    return cheapest;
  }
  for (int label = 0; label < groups; ++label) {
    double cost = 0;
    for (int truth = 0; truth < groups; ++truth) cost += double(mass(truth)) * costs[label * groups + truth];
    cheapest.offer(cost, label);
  }
  return cheapest;
}

HELPER i64 first_cut_of(i64 feature, const int* cuts, i64 count) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = (low + count) / 2;
    if (cuts[3 * middle] < feature) low = middle + 1;
    else count = middle;
  }
  return low;
}

// A block searches one feature for one problem, with a thread for each bin. `running` is [B, D, G, width].
KERNEL(THREADS) best_of_feature(const i64* histogram, const int* cuts, const double* costs, i64* running,
                                double* least, i64* index, i64 groups, i64 features, i64 width, i64 problems,
                                i64 classes, i64 cut_count) {
  BlockNumber block;
  const i64 problem = block.take(problems);
  const i64 feature = block.rest;
  const int bin = threadIdx.x;
  i64* below = running + (problem * features + feature) * groups * width;
  for (i64 group = 0; group < groups; ++group) {
    const i64 own = bin < width ? histogram[((group * features + feature) * width + bin) * problems + problem] : 0;
    const i64 sum = block_running_sum(own);
    if (bin < width) below[group * width + bin] = sum;
  }
  __syncthreads();

  costs += problem * classes * classes;
  const auto total = [&](int group) { return below[group * width + width - 1]; };
  Least best;
  if (bin == 0) best = cheapest_label(costs, groups, total);  // a constant's number is its label
  const i64 first = first_cut_of(feature, cuts, cut_count);
  for (i64 cut = first + bin; cut < cut_count && cuts[3 * cut] == feature; cut += THREADS) {
    const int threshold = cuts[3 * cut + 1];
    const int missing_right = cuts[3 * cut + 2];
    const auto on_left = [&](int group) { return below[group * width + threshold] - missing_right * below[group * width]; };
    const Least left = cheapest_label(costs, groups, on_left);
    const Least right = cheapest_label(costs, groups, [&](int group) { return total(group) - on_left(group); });
    if (left.index == right.index) continue;
    const i64 other = right.index - (right.index > left.index);
    best.offer(left.value + right.value, classes + (cut * classes + left.index) * (classes - 1) + other);
  }
  best = block_least(best);
  if (bin == 0) {
    least[problem * features + feature] = best.value;
    index[problem * features + feature] = best.index;
  }
}

// A block takes one problem.
KERNEL(THREADS) best_of_all(const double* by_feature, const i64* stumps, double* least, i64* index, i64 features) {
  const i64 first = blockIdx.x * features;
  Least best;
  for (i64 at = first + threadIdx.x; at < first + features; at += THREADS) best.offer(by_feature[at], stumps[at]);
  best = block_least(best);
  if (threadIdx.x == 0) {
    least[blockIdx.x] = best.value;
    index[blockIdx.x] = best.index;
  }
}

// A block takes SPAN points of one stump.
KERNEL(THREADS) stump_labels(const u8* bins, const int* cuts, const i64* index, u8* labels, i64 points, i64 classes) {
  BlockNumber block;
  const i64 begin = block.take(tiles(points, SPAN)) * SPAN;
  const i64 stump = index[block.rest];
  const i64 rank = greater(stump - classes, 0LL);
  const int first = rank / (classes - 1) % classes;
  const int other = rank % (classes - 1);
  const u8 left = stump < classes ? stump : first;
  const u8 right = stump < classes ? stump : other + (other >= first);
  const int* cut = cuts + 3 * (rank / (classes * (classes - 1)));
  const int split[] = {cut[0], cut[1], cut[2]};
  for (i64 point = begin + threadIdx.x; point < lesser(begin + SPAN, points); point += THREADS) {
    labels[block.rest * points + point] = goes_right(bins[split[0] * points + point], split) ? right : left;
  }
}
