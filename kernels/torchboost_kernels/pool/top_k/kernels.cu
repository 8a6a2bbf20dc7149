// A block takes one problem. All of a thread's hypotheses are in one group, since the groups divide the threads.
KERNEL(WIDE_BLOCK) merge_top_k(const i64* sums, double* least, i64* ids, i64 are_floats, i64 first, i64 count,
                                 i64 groups) {
  DYNAMIC_SHARED(Least, by_thread);
  const int own = threadIdx.x;
  Least best;
  for (i64 at = own; at < count; at += WIDE_BLOCK) {
    const i64 sum = sums[blockIdx.x * count + at];
    best.offer(are_floats ? __longlong_as_double(sum) : double(sum), first + at);
  }
  for (int half = WIDE_BLOCK / 2; half >= groups; half /= 2) {
    if (own >= half && own < 2 * half) by_thread[own] = best;
    __syncthreads();
    if (own < half) best.offer(by_thread[own + half].value, by_thread[own + half].index);
  }
  const i64 position = blockIdx.x * groups + (first + own) % groups;
  if (own < groups && best.value < least[position]) {
    least[position] = best.value;
    ids[position] = best.index;
  }
}
