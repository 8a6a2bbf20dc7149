// A block adds a span of points to a tile of the histogram, which it keeps in shared memory as 32-bit
// [feature][group][bin][lane]. A lane is a problem, so with 32 lanes no two threads of a warp share a bank.
//
// The values lie problem by problem. They pass through shared memory STAGED at a time, so that they are read
// in long runs, and the next lot is on its way while the last is added. A thread adds four points of one lane.

constexpr int EACH = STAGED / WIDE_BLOCK;
static_assert(EACH == 4, "a thread reads its points' bins as one word");

// The four bytes from `point` on. Those past the end are 0.
HELPER unsigned four_bytes(const u8* row, i64 point, i64 end) {
  if (point + 4 <= end && reinterpret_cast<u64>(row + point) % 4 == 0) {
    return *reinterpret_cast<const unsigned*>(row + point);
  }
  unsigned word = 0;
  for (int i = 0; i < 4 && point + i < end; ++i) word |= unsigned(row[point + i]) << (8 * i);
  return word;
}

KERNEL(WIDE_BLOCK) histogram(const u8* bins, const int* values, const u8* groups, i64* sums, i64 points,
                             i64 features, i64 problems, i64 count, i64 width_, i64 lanes_, i64 tile_features,
                             i64 tile_groups, i64 span) {
  DYNAMIC_SHARED(int, staged);  // [lanes][run + 1], and then the tile
  const int width = width_;
  const int lanes = lanes_;
  const int run = STAGED / lanes;
  int* tile = staged + STAGED + lanes;

  BlockNumber block;  // neighbours share their points, whose values then stay in L2
  const i64 first_feature = block.take(tiles(features, tile_features)) * tile_features;
  const int first_group = block.take(tiles(count, tile_groups)) * tile_groups;
  const i64 first_problem = block.take(tiles(problems, lanes)) * lanes;
  const i64 begin = block.rest * span;
  const i64 end = lesser(begin + span, points);
  const int own_features = lesser(tile_features, features - first_feature);
  const int own_groups = lesser(tile_groups, count - first_group);
  const int plane = own_groups * width * lanes;

  const auto total_of = [&](int cell) {
    const int in_plane = cell % plane / lanes;
    const i64 row = (first_group + in_plane / width) * features + first_feature + cell / plane;
    return sums + (row * width + in_plane % width) * problems + first_problem + cell % lanes;
  };
  int fetched[EACH];
  const auto fetch = [&](i64 first) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int slot = i * WIDE_BLOCK + threadIdx.x;
      const i64 problem = first_problem + slot / run;
      const i64 point = first + slot % run;
      fetched[i] = problem < problems && point < end ? values[problem * points + point] : 0;
    }
  };

  for (int cell = threadIdx.x; cell < own_features * plane; cell += WIDE_BLOCK) tile[cell] = 0;
  const int lane = threadIdx.x % lanes;
  const int offset = threadIdx.x / lanes * EACH;
  fetch(begin);
  for (i64 first = begin; first < end; first += run) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int slot = i * WIDE_BLOCK + threadIdx.x;
      staged[slot + slot / run] = fetched[i];
    }
    __syncthreads();
    fetch(first + run);

    int value[EACH];
    int place[EACH];
    const unsigned own_labels = groups ? four_bytes(groups, first + offset, end) : 0;
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int group = int(own_labels >> (8 * i) & 255) - first_group;
      value[i] = group >= 0 && group < own_groups ? staged[lane * (run + 1) + offset + i] : 0;
      place[i] = group * width * lanes + lane;
    }
    for (int feature = 0; feature < own_features; ++feature) {
      const unsigned own_bins = four_bytes(bins + (first_feature + feature) * points, first + offset, end);
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        if (!value[i]) continue;
        const int cell = feature * plane + place[i] + int(own_bins >> (8 * i) & 255) * lanes;
        if (const i64 carry = add_and_carry(tile + cell, value[i])) add_to(total_of(cell), carry);
      }
    }
    __syncthreads();
  }
  for (int cell = threadIdx.x; cell < own_features * plane; cell += WIDE_BLOCK) {
    if (tile[cell]) add_to(total_of(cell), tile[cell]);
  }
}
