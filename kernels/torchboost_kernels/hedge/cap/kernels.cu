// A block takes SPAN points of one problem. It counts the first `held` cells of [total][label] in shared memory.
KERNEL(THREADS) count_totals(const void* totals, const u8* labels, i64* counts, i64 item_bytes, i64 points, i64 room,
                             i64 held) {
  DYNAMIC_SHARED(int, own);
  const Share share = own_share(points, SPAN);
  const auto count_of = [&](i64 cell) { return counts + (2 * share.row + cell % 2) * room + cell / 2; };
  for (int cell = threadIdx.x; cell < held; cell += THREADS) own[cell] = 0;
  __syncthreads();
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    const i64 index = share.row * points + point;
    const i64 total = item_bytes == 2 ? static_cast<const short*>(totals)[index] : static_cast<const int*>(totals)[index];
    const i64 cell = 2 * total + labels[point];
    if (cell < held) atomicAdd(own + cell, 1);
    else add_to(count_of(cell), 1);
  }
  __syncthreads();
  for (int cell = threadIdx.x; cell < held; cell += THREADS) add_to(count_of(cell), own[cell]);
}

// One problem's losses. `each` shows this thread's share of them to `visit(loss, count)`.
struct Losses {
  const double* values;
  const i64* counts;
  i64 size;
  template <class Visit> HELPER void each(Visit visit) const {
    for (i64 at = threadIdx.x; at < size; at += WIDE_BLOCK) {
      const i64 count = counts ? counts[at] : 1;
      if (count) visit(values[at], count);
    }
  }
};

HELPER double total(FixedSum own) { return block_sum(own).value() * (1 / SCALE); }

// The `rank`-th largest loss, a byte at a time from the top. Losses are in the order of their bits. A thread
// gathers a run of one digit before it adds it, since in the upper bytes most losses agree.
HELPER double select(Losses losses, i64 rank, i64* tally) {
  i64 found = 0;
  for (int shift = 56; shift >= 0; shift -= 8) {
    if (threadIdx.x < 256) tally[threadIdx.x] = 0;
    __syncthreads();
    int digit = 0;
    i64 run = 0;
    losses.each([&](double loss, i64 count) {
      const i64 bits = __double_as_longlong(loss) >> shift;
      if (bits >> 8 != found) return;
      if ((bits & 255) != digit) {
        add_to(tally + digit, run);
        digit = bits & 255;
        run = 0;
      }
      run += count;
    });
    add_to(tally + digit, run);
    __syncthreads();
    for (digit = 255; tally[digit] < rank; --digit) rank -= tally[digit];
    found = found << 8 | digit;
    __syncthreads();
  }
  return __longlong_as_double(found);
}

// A block takes one problem. A term is at most SCALE = 2**30, so the fixed-point sums hold 2**32 points.
KERNEL(WIDE_BLOCK) cap(const double* values, const i64* counts, const double* given_up, double* state, double* worst,
                       i64 size) {
  DYNAMIC_SHARED(i64, tally);
  const i64 problem = blockIdx.x;
  const double room = given_up[problem];
  if (room == 0) return;
  const Losses losses = {values + problem * size, counts ? counts + problem * size : nullptr, size};
  const double rate = state[problem * COLUMNS + RATE];
  const double largest = worst[problem];
  const double pivot = select(losses, i64(ceil(room)), tally);

  FixedSum below, excess;
  i64 capped = 0;
  losses.each([&](double loss, i64 count) {
    if (loss <= pivot) return below.add(plain_exp(rate * (loss - pivot)) * SCALE, count);
    excess.add((loss - pivot) / largest * SCALE, count);
    capped += count;
  });
  const double base = total(below);
  const double mean = pivot + total(excess) * largest / room;

  double z = (room - double(block_sum(capped))) / base;
  for (capped = -1;;) {
    FixedSum uncapped;
    i64 now_capped = 0;
    losses.each([&](double loss, i64 count) {
      if (loss <= pivot) return;
      const double term = z * plain_exp(rate * (loss - pivot));
      if (term >= 1) now_capped += count;
      else uncapped.add(term * SCALE, count);
    });
    now_capped = block_sum(now_capped);
    if (now_capped <= capped) break;
    capped = now_capped;
    z *= (room - double(capped)) / (z * base + total(uncapped));
  }
  if (threadIdx.x == 0) {
    state[problem * COLUMNS + LEVEL] = pivot - plain_log(z) / rate;
    worst[problem] = mean;
  }
}
