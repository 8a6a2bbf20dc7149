// A level takes four launches: add_points, search_features, choose_splits and descend. Nodes are numbered from
// 1, so that i has the children 2i and 2i + 1.
//
// Only each parent's smaller child is summed, into the slot `parent` of `histograms [slots, B, F, width, C]`.
// The larger takes its parent's slot over, by subtraction. The root counts as the smaller child of node 0.
// `descend` lists the points of the smaller child in `order`, in the room that its parent's points would take.
// A statistic is an int32 and there are under 2**31 points, so every sum fits 64 bits.

struct Node {
  i64 points;  // on this rank
  i64 start;   // of its room in `order`
  i64 slot;
  i64 smaller;  // its child of smaller size
};

// ---- Histograms

// A block takes an equal share of one tree's listed points, for `lanes` features and CHANNELS channels. It adds
// them in shared memory as 32-bit [channel][bin][lane], so with 32 lanes no two threads of a warp share a bank.
// The threads of a warp read the neighbouring bytes of one row.
KERNEL(WIDE_BLOCK) add_points(const u8* by_row, const int* statistics, const i64* features, const Node* nodes,
                              const int* order, i64* histograms, i64 level, i64 depth, i64 trees, i64 points,
                              i64 row_bytes, i64 chosen, i64 width_, i64 channels, i64 used, i64 lanes_,
                              i64 shares) {
  DYNAMIC_SHARED(int, tile);
  const int width = width_;
  const int lanes = lanes_;
  BlockNumber block;  // neighbours share their points, which then stay in L2
  const i64 first_feature = block.take(tiles(chosen, lanes)) * lanes;
  const int first_channel = block.take(tiles(used, CHANNELS)) * CHANNELS;
  const i64 share = block.take(shares);
  const i64 tree = block.rest;
  const int own_channels = lesser<i64>(CHANNELS, used - first_channel);
  const int lane = threadIdx.x % lanes;
  const bool has_feature = first_feature + lane < chosen;
  const u8* column = by_row + (has_feature ? features[tree * chosen + first_feature + lane] : 0);
  statistics += tree * points * channels + first_channel;
  nodes += tree * (2 << depth);

  const int first_parent = (1 << level) / 2;
  const auto listed = [&](int parent) { return parent ? nodes[nodes[parent].smaller].points : points; };
  i64 total = 0;
  for (int parent = first_parent + threadIdx.x; parent < 1 << level; parent += WIDE_BLOCK) total += listed(parent);
  total = block_sum(total);
  const i64 span = greater<i64>(tiles(total, shares), MIN_SPAN);
  if (share * span >= total) return;

  for (int cell = threadIdx.x; cell < CHANNELS * width * lanes; cell += WIDE_BLOCK) tile[cell] = 0;
  i64 before = 0;
  for (int parent = first_parent; parent < 1 << level && before < (share + 1) * span; ++parent) {
    const int begin = greater(share * span - before, 0LL);
    const int end = lesser((share + 1) * span - before, listed(parent));
    before += listed(parent);
    if (before <= share * span || begin >= end) continue;
    const int* list = order + tree * points + nodes[parent].start;
    const auto row_at = [&](int offset) { return i64(parent ? list[offset] : offset); };
    i64* sums = histograms + ((parent * trees + tree) * chosen + first_feature) * width * channels + first_channel;

    // Low bits that are zero in every point are dropped, so that carries are rarer.
    int seen = 1 << 30;
    for (int offset = begin + threadIdx.x; offset < end; offset += WIDE_BLOCK) {
      for (int channel = 0; channel < own_channels; ++channel) seen |= statistics[row_at(offset) * channels + channel];
    }
    const int shift = __ffs(across_block(seen, [](int a, int b) { return a | b; })) - 1;
    const i64 unit = 1LL << shift;

    for (int offset = begin + threadIdx.x / lanes; has_feature && offset < end; offset += WIDE_BLOCK / lanes) {
      const i64 row = row_at(offset);
      const int bin = column[row * row_bytes];
#pragma unroll
      for (int channel = 0; channel < CHANNELS; ++channel) {
        if (channel >= own_channels) break;
        const int value = statistics[row * channels + channel] >> shift;
        if (const i64 carry = add_and_carry(tile + (channel * width + bin) * lanes + lane, value)) {
          add_to(sums + (lane * width + bin) * channels + channel, carry * unit);
        }
      }
    }
    __syncthreads();
    for (int turn = threadIdx.x; turn < CHANNELS * width * lanes; turn += WIDE_BLOCK) {
      const int channel = turn % CHANNELS;  // neighbours then write to one sector
      const int cell = turn / CHANNELS;
      int& sum = tile[channel * width * lanes + cell];
      if (sum) add_to(sums + (cell % lanes * width + cell / lanes) * channels + channel, sum * unit);
      sum = 0;
    }
  }
}

// ---- Splits

HELPER double leaf_gain(i64 gradient, i64 curvature, double penalty) {
  return double(gradient) * double(gradient) / (double(curvature) + penalty);
}

// One channel of a histogram, as the thread of one bin sees it.
struct RunningSum {
  i64 below, missing, total;
  HELPER i64 left(int missing_right) const { return below - missing_right * missing; }
  HELPER i64 right(int missing_right) const { return total - left(missing_right); }
};

HELPER RunningSum running(const i64* channel, int width, int channels) {
  const i64 own = int(threadIdx.x) < width ? channel[threadIdx.x * channels] : 0;
  return {block_running_sum(own), channel[0], block_sum(own)};
}

// The negated gain of a histogram's best split, and 2 * threshold + missing_right. Every thread gets it.
// `sign` and `may_try` are about this thread's own threshold.
HELPER Least best_split(const i64* sums, int width, int channels, int outputs, double penalty, i64 least, int sign,
                        bool may_try) {
  const RunningSum size = running(sums + 2 * outputs, width, channels);
  if (size.total < 2 * least) return {};
  double on_left[2] = {0, 0};
  double on_right[2] = {0, 0};
  bool allowed[2] = {may_try, may_try};
  for (int output = 0; output < outputs; ++output) {
    const RunningSum gradient = running(sums + output, width, channels);
    const RunningSum curvature = running(sums + outputs + output, width, channels);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      on_left[side] += leaf_gain(gradient.left(side), curvature.left(side), penalty);
      on_right[side] += leaf_gain(gradient.right(side), curvature.right(side), penalty);
      const double left_step = double(gradient.left(side)) * (double(curvature.right(side)) + penalty);
      const double right_step = double(gradient.right(side)) * (double(curvature.left(side)) + penalty);
      if (sign * left_step > sign * right_step) allowed[side] = false;
    }
  }
  Least best;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    if (allowed[side] && int(threadIdx.x) < width && size.left(side) >= least && size.right(side) >= least) {
      best.offer(-(on_left[side] + on_right[side]), 2 * threadIdx.x + side);
    }
  }
  return block_least(best);
}

// A block takes one feature of one parent's children, with a thread for each bin. `found` is [B, 2**level, F].
KERNEL(THREADS, 1) search_features(i64* histograms, const Node* nodes, Least* found, const i64* features,
                                   const signed char* signs, const u8* thresholds, i64 level, i64 depth, i64 trees,
                                   i64 chosen, i64 width, i64 channels, i64 outputs, double penalty, i64 least,
                                   i64 has_signs, i64 has_thresholds) {
  BlockNumber block;
  const i64 position = block.take(chosen);
  const i64 tree = block.take(trees);
  const i64 parent = (1 << level) / 2 + block.rest;
  const Node& above = nodes[tree * (2 << depth) + parent];
  const auto in_slot = [&](i64 slot) { return histograms + ((slot * trees + tree) * chosen + position) * width * channels; };
  if (parent) {
    for (int cell = threadIdx.x; cell < width * channels; cell += THREADS) in_slot(above.slot)[cell] -= in_slot(parent)[cell];
  }
  __syncthreads();
  const int sign = has_signs && threadIdx.x ? signs[features[tree * chosen + position]] : 0;
  for (int larger = 0; larger < (parent ? 2 : 1); ++larger) {
    const i64 node = parent ? above.smaller ^ larger : 1;
    const i64 offset = node - (1 << level);
    const i64 draw = (tree * ((1 << depth) - 1) + node - 1) * chosen + position;
    const bool may_try = !has_thresholds || thresholds[draw] == threadIdx.x;
    const i64* sums = in_slot(larger ? above.slot : parent);
    const Least best = best_split(sums, width, channels, outputs, penalty, least, sign, may_try);
    if (threadIdx.x == 0) found[((tree << level) + offset) * chosen + position] = best;
  }
}

// A block takes one node, with a thread for each bin. The last level writes `leaf_sums [B, 2**depth, C]`.
KERNEL(THREADS) choose_splits(const i64* histograms, const Least* found, const i64* features, Node* nodes,
                              int* splits, i64* leaf_sums, i64 level, i64 depth, i64 trees, i64 chosen, i64 width,
                              i64 channels, i64 outputs, double penalty) {
  BlockNumber block;
  const i64 offset = block.take(1 << level);
  const i64 tree = block.rest;
  const i64 node = (1 << level) + offset;
  nodes += tree * (2 << depth);
  Least best;
  for (i64 position = threadIdx.x; position < chosen; position += THREADS) {
    const Least own = found[blockIdx.x * chosen + position];
    if (own.index != Least::NONE) best.offer(own.value, position * 2 * THREADS + own.index);
  }
  best = block_least(best);

  const i64 position = best.index == Least::NONE ? 0 : best.index / (2 * THREADS);
  const i64* sums = histograms + ((nodes[node].slot * trees + tree) * chosen + position) * width * channels;
  const int bin = threadIdx.x;
  const auto sum_of = [&](int channel, bool counts) { return block_sum(counts && bin < width ? sums[bin * channels + channel] : 0); };
  double needed = 0;
  for (int output = 0; output < outputs; ++output) {
    const i64 gradient = sum_of(output, true);
    needed += leaf_gain(gradient, sum_of(outputs + output, true), penalty);
  }
  const bool made = -best.value >= needed * TIE;
  int split[] = {0, NO_SPLIT, 0};
  if (made) {
    split[0] = features[tree * chosen + position];
    split[1] = best.index / 2 % THREADS;
    split[2] = best.index % 2;
  }

  const bool is_left = !goes_right(bin, split);
  for (int channel = 0; level + 1 == depth && channel < channels; ++channel) {
    const i64 left = sum_of(channel, is_left);
    const i64 right = sum_of(channel, !is_left);
    if (bin == 0) {
      leaf_sums[2 * blockIdx.x * channels + channel] = left;
      leaf_sums[(2 * blockIdx.x + 1) * channels + channel] = right;
    }
  }
  const i64 left_size = sum_of(2 * outputs, is_left);
  const i64 right_size = sum_of(2 * outputs, !is_left);
  if (bin != 0) return;
  if (made && sums[2 * outputs] == 0) split[2] = left_size < right_size;
  for (int field = 0; field < 3; ++field) splits[(tree * ((1 << depth) - 1) + node - 1) * 3 + field] = split[field];
  const i64 smaller = 2 * node + (right_size < left_size);
  nodes[node].smaller = smaller;
  nodes[node].start = nodes[node / 2].start + (node % 2 ? nodes[node - 1].points : 0);
  nodes[smaller].slot = node;
  nodes[smaller ^ 1].slot = nodes[node].slot;
}

// ---- Points

// A block moves EACH * THREADS points of one tree a level down. It counts them by child in shared memory, and
// then claims room in each list with one global atomic. The last level counts into `rows [B, 2**depth]`.
KERNEL(THREADS) descend(const u8* bins, const int* splits, Node* nodes, short* places, int* order, i64* rows,
                        i64 level, i64 depth, i64 points) {
  DYNAMIC_SHARED(int, counts);  // [2 << level], and later where the block's points start in each list
  BlockNumber block;
  const i64 first = block.take(tiles(points, EACH * THREADS)) * EACH * THREADS + threadIdx.x;
  const i64 tree = block.rest;
  const int children = 2 << level;
  const bool is_last = level + 1 == depth;
  nodes += tree * (2 << depth);
  splits += (tree * ((1 << depth) - 1) + (1 << level) - 1) * 3;
  for (int child = threadIdx.x; child < children; child += THREADS) counts[child] = 0;
  __syncthreads();

  int child[EACH];
  int rank[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const i64 point = first + i * THREADS;
    if (point >= points) break;
    const int offset = level ? places[tree * points + point] : 0;
    const int* split = splits + 3 * offset;
    child[i] = 2 * offset + goes_right(bins[split[0] * points + point], split);
    places[tree * points + point] = child[i];
    rank[i] = atomicAdd(counts + child[i], 1);
  }
  __syncthreads();
  for (int own = threadIdx.x; own < children; own += THREADS) {
    i64* count = is_last ? rows + tree * children + own : &nodes[children + own].points;
    if (counts[own]) counts[own] = atomicAdd(reinterpret_cast<u64*>(count), u64(counts[own]));
  }
  if (is_last) return;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const i64 point = first + i * THREADS;
    if (point >= points) break;
    const Node& parent = nodes[(children + child[i]) / 2];
    if (parent.smaller == children + child[i]) order[tree * points + parent.start + counts[child[i]] + rank[i]] = point;
  }
}
