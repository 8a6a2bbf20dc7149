// A block takes COLUMNS columns of one problem's pool, and first tabulates what each nibble of each column weighs.
// Then a warp reads 16 columns of 32 hypotheses at a time, which are 512 bytes in a row. Its lane l has 16
// hypotheses of column l / 2, and looks their nibbles up in the tables, which lie as [step][nibble's value][32].
// An even lane takes the low nibbles first and an odd one the high, so each lane stays in a bank of its own.
// A block's 8 * COLUMNS weights are each below 2**19, so its sums fit an int32.

struct alignas(16) SixteenBytes {
  unsigned words[4];
};

// Each lane gives half of its sums to a partner, and adds the partner's other half to its own.
template <int COUNT> HELPER void exchange_halves(int (&sums)[16], int lane) {
  const bool keeps_upper = lane & COUNT;
#pragma unroll
  for (int i = 0; i < COUNT / 2; ++i) {
    const int given = keeps_upper ? sums[i] : sums[i + COUNT / 2];
    const int kept = keeps_upper ? sums[i + COUNT / 2] : sums[i];
    sums[i] = kept + __shfl_xor_sync(WHOLE_WARP, given, COUNT);
  }
}

KERNEL(THREADS) pool_sums(const u8* bits, const int* weights, i64* sums, i64 pools, i64 blocks, i64 columns,
                          i64 problems, i64 points, i64 shares) {
  DYNAMIC_SHARED(int, tables);
  BlockNumber block;  // neighbours share their bits, which then stay in L2
  const i64 problem = block.take(problems);
  const i64 first_column = block.take(tiles(columns, COLUMNS)) * COLUMNS;
  const i64 share = block.rest;
  const int own_columns = lesser<i64>(COLUMNS, columns - first_column);
  const int lane = threadIdx.x % WARP;

  for (int nibble = threadIdx.x; nibble < 2 * own_columns; nibble += THREADS) {
    int four[4];
#pragma unroll
    for (int bit = 0; bit < 4; ++bit) {
      const i64 point = 8 * first_column + 4 * nibble + bit;
      four[bit] = point < points ? weights[problem * points + point] : 0;
    }
#pragma unroll
    for (int value = 0; value < 16; ++value) {
      const int sum = (value & 1) * four[0] + (value >> 1 & 1) * four[1] + (value >> 2 & 1) * four[2] + (value >> 3) * four[3];
      tables[(nibble / WARP * 16 + value) * WARP + lane] = sum;
    }
  }
  __syncthreads();

  const int first_shift = lane % 2 * 4;
  for (i64 own = share * (THREADS / WARP) + threadIdx.x / WARP; own < blocks; own += shares * (THREADS / WARP)) {
    const u8* start = bits + ((problem % pools * blocks + own) * columns + first_column) * 32;
    int partial[16] = {};
#pragma unroll 2
    for (int step = 0; 16 * step + lane / 2 < own_columns; ++step) {
      const SixteenBytes bytes = reinterpret_cast<const SixteenBytes*>(start)[step * WARP + lane];
      const int* first = tables + step * 16 * WARP + lane;
      const int* second = tables + step * 16 * WARP + (lane ^ 1);
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const unsigned firsts = bytes.words[word] >> first_shift & 0x0f0f0f0f;
        const unsigned seconds = bytes.words[word] >> (4 - first_shift) & 0x0f0f0f0f;
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) {
          partial[4 * word + byte] += first[(firsts >> 8 * byte & 255) * WARP] + second[(seconds >> 8 * byte & 255) * WARP];
        }
      }
    }
    exchange_halves<16>(partial, lane);
    exchange_halves<8>(partial, lane);
    exchange_halves<4>(partial, lane);
    exchange_halves<2>(partial, lane);
    add_to(sums + (problem * blocks + own) * 32 + lane % 2 * 16 + lane / 2, partial[0]);
  }
}

// A block takes SPAN points of one hypothesis.
KERNEL(THREADS) unpack(const u8* bits, const i64* index, u8* labels, i64 pools, i64 blocks, i64 columns, i64 points) {
  const Share share = own_share(points, SPAN);
  const u8* row = packed_row(bits + share.row % pools * blocks * columns * 32, index[share.row], columns);
  for (i64 point = share.begin; point < share.end; point += THREADS) labels[share.row * points + point] = packed_label(row, point);
}
