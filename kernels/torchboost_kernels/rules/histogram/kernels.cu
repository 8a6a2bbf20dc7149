// A block adds a span of points to `held` cells and `lanes` channels of one list's histogram. It keeps them in
// shared memory as [half][cell][lane]: a 64-bit sum is two 32-bit words, since wider atomics are slow there.
// Hedge's weights are small, so their upper half and the carry cancel, and they take a single atomic.
KERNEL(WIDE_BLOCK) joint_histograms(const u8* bins, const i64* values, const i64* features, i64* sums, i64 points,
                                    i64 channels, i64 lists, i64 size, i64 width, i64 cells, i64 lanes_, i64 held,
                                    i64 span) {
  DYNAMIC_SHARED(unsigned, lower);
  const int lanes = lanes_;
  const int words = held * lanes;
  unsigned* upper = lower + words;
  BlockNumber block;  // neighbours share their points, which then stay in L2
  const int first_cell = block.take(tiles(cells, held)) * held;
  const i64 first_channel = block.take(tiles(channels, lanes)) * lanes;
  const i64 list = block.take(lists);
  const i64 begin = block.rest * span;
  const i64 end = lesser(begin + span, points);

  for (int word = threadIdx.x; word < 2 * words; word += WIDE_BLOCK) lower[word] = 0;
  __syncthreads();
  const int lane = threadIdx.x % lanes;
  const int together = WIDE_BLOCK / lanes;  // points
  const bool has_work = int(threadIdx.x) < together * lanes && first_channel + lane < channels;
  for (i64 point = begin + threadIdx.x / lanes; has_work && point < end; point += together) {
    int cell = 0;
    for (int position = 0; position < size; ++position) cell = cell * width + bins[features[list * size + position] * points + point];
    cell -= first_cell;
    if (cell < 0 || cell >= held) continue;
    const u64 value = values[point * channels + first_channel + lane];
    const unsigned before = atomicAdd(lower + cell * lanes + lane, unsigned(value));
    const unsigned rest = unsigned(value >> 32) + (before + unsigned(value) < before);
    if (rest) atomicAdd(upper + cell * lanes + lane, rest);
  }
  __syncthreads();
  for (int word = threadIdx.x; word < words; word += WIDE_BLOCK) {
    const i64 sum = u64(upper[word]) << 32 | lower[word];
    if (sum) add_to(sums + (list * cells + first_cell + word / lanes) * channels + first_channel + word % lanes, sum);
  }
}
