// A block adds a span of points to a tile of the histogram, which it keeps in shared memory as 32-bit
// [feature][group][bin][lane]. A lane is a problem, so with 32 lanes no two threads of a warp share a bank.
// A cell that wraps around sends its carry to the 64-bit sum in global memory.
//
// The values lie problem by problem. They pass through shared memory STAGED at a time, so that they are read
// in long runs, and the next batch is on its way while the last is added. A thread adds four points of one lane.

constexpr int EACH = STAGED / WIDE_BLOCK;
static_assert(EACH == 4, "a thread reads its points' bins as one word");

// The four bytes at `start`, of which `left` lie before the end. The others are 0.
HELPER unsigned four_bytes(const u8* start, int left) {
  if (left >= 4 && reinterpret_cast<u64>(start) % 4 == 0) return *reinterpret_cast<const unsigned*>(start);
  unsigned word = 0;
#pragma unroll 1
  for (int i = 0; i < lesser(left, 4); ++i) word |= unsigned(start[i]) << (8 * i);
  return word;
}

KERNEL(WIDE_BLOCK) histogram(const u8* bins, const int* values, const u8* groups, i64* sums, i64 points,
                             i64 features, i64 problems, i64 count, i64 width_, i64 lane_bits, i64 tile_features,
                             i64 tile_groups, i64 span) {
  DYNAMIC_SHARED(int, staged);  // [lanes][run + 1], and then the tile
  const int width = width_;
  const int lanes = 1 << lane_bits;
  const int run = STAGED >> lane_bits;
  int* tile = staged + STAGED + lanes;

  BlockNumber block;  // neighbours share their points, whose values then stay in L2
  const int first_feature = block.take(tiles(features, tile_features)) * tile_features;
  const int first_group = block.take(tiles(count, tile_groups)) * tile_groups;
  const int first_problem = block.take(tiles(problems, lanes)) * lanes;
  const i64 begin = block.rest * span;
  const int own_points = lesser(span, points - begin);
  const int own_features = lesser(tile_features, features - first_feature);
  const int own_groups = lesser(tile_groups, count - first_group);
  const int plane = own_groups * width * lanes;
  const auto total_of = [&](unsigned cell) {
    const unsigned in_plane = cell % plane >> lane_bits;
    const i64 row = (first_group + in_plane / width) * features + first_feature + cell / plane;
    return sums + (row * width + in_plane % width) * problems + first_problem + (cell & (lanes - 1));
  };

  // A thread fetches four values of one problem, a quarter of a run apart.
  const int quarter = run / EACH;
  const int fetched_lane = threadIdx.x / quarter;
  const int fetched_point = threadIdx.x % quarter;
  const int fetched_end = first_problem + fetched_lane < problems ? own_points : 0;
  values += (first_problem + fetched_lane) * points + begin;
  int fetched[EACH];
  const auto fetch = [&](int first) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int point = first + fetched_point + i * quarter;
      fetched[i] = point < fetched_end ? values[point] : 0;
    }
  };

  for (int cell = threadIdx.x; cell < own_features * plane; cell += WIDE_BLOCK) tile[cell] = 0;
  const int lane = threadIdx.x & (lanes - 1);
  const int offset = (threadIdx.x >> lane_bits) * EACH;
  fetch(0);
  for (int first = 0; first < own_points; first += run) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) staged[fetched_lane * (run + 1) + fetched_point + i * quarter] = fetched[i];
    __syncthreads();
    fetch(first + run);

    const i64 point = begin + first + offset;
    const int left = own_points - first - offset;
    const unsigned own_labels = groups ? four_bytes(groups + point, left) : 0;
    int value[EACH];
    int position[EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int group = int(own_labels >> (8 * i) & 255) - first_group;
      const bool is_held = group >= 0 && group < own_groups;
      value[i] = is_held ? staged[lane * (run + 1) + offset + i] : 0;
      position[i] = (is_held ? group * width * lanes : 0) + lane;
    }
    const u8* column = bins + first_feature * points + point;
#pragma unroll 1
    for (int start = 0; start < own_features * plane; start += plane, column += points) {
      const unsigned own_bins = four_bytes(column, left);
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        if (!value[i]) continue;
        const int cell = start + position[i] + int(own_bins >> (8 * i) & 255) * lanes;
        if (const i64 carry = add_and_carry(tile + cell, value[i])) add_to(total_of(cell), carry);
      }
    }
    __syncthreads();
  }
  for (int cell = threadIdx.x; cell < own_features * plane; cell += WIDE_BLOCK) {
    if (tile[cell]) add_to(total_of(cell), tile[cell]);
  }
}
