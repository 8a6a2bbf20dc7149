// A block takes SPAN points or columns of one hypothesis. Packed bits lie as [hypothesis / 32][point / 8][32].

// Every block of a problem finds its least sum afresh, which is quicker than another launch.
KERNEL(THREADS) pick(const u8* bits, const i64* sums, double* least, i64* index, u8* labels, i64 pools, i64 blocks,
                     i64 columns, i64 count, i64 points) {
  const Share share = own_share(points, SPAN);
  Least best;
  for (i64 at = threadIdx.x; at < count; at += THREADS) best.offer(double(sums[share.row * blocks * 32 + at]), at);
  best = block_least(best);
  if (share.begin == 0) {
    least[share.row] = best.value;
    index[share.row] = best.index;
  }
  const u8* row = packed_row(bits + share.row % pools * blocks * columns * 32, best.index, columns);
  for (i64 point = share.begin; point < share.end; point += THREADS) labels[share.row * points + point] = packed_label(row, point);
}

KERNEL(THREADS) copy_bits(const u8* bits, const i64* ids, u8* target, const i64* target_rows, i64 first, i64 stop, i64 columns) {
  const Share share = own_share(columns, SPAN);
  const i64 id = ids[share.row];
  if (id < first || id >= stop) return;
  const u8* row = packed_row(bits, id - first, columns);
  u8* copy = packed_row(target, target_rows[share.row], columns);
  for (i64 column = share.begin; column < share.end; column += THREADS) copy[32 * column] = row[32 * column];
}

// A segment of bytes has no `columns`.
KERNEL(THREADS) copy_labels(const u8* segment, const i64* ids, u8* labels, i64 first, i64 stop, i64 columns, i64 points) {
  const Share share = own_share(points, SPAN);
  const i64 id = ids[share.row];
  if (id < first || id >= stop) return;
  const u8* row = columns ? packed_row(segment, id - first, columns) : segment + (id - first) * points;
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    labels[share.row * points + point] = columns ? packed_label(row, point) : row[point];
  }
}
