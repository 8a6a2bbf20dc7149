// reference.py explains totals, sides and units. In `weigh` and `charge`, a block takes SPAN points of one problem.
// Arrays lie as [problem][point]. A weight is below 2**19 and SPAN is 2**12, so a block's sums fit an int32.

// Totals of 2 or 4 bytes count mistakes, and those of 8 are float64.
struct Totals {
  void* data;
  i64 item_bytes;
  HELPER double at(i64 index) const {
    if (item_bytes == 2) return static_cast<short*>(data)[index];
    if (item_bytes == 4) return static_cast<int*>(data)[index];
    return static_cast<double*>(data)[index];
  }
  HELPER double add(i64 index, bool is_mistake, double cost) const {
    if (item_bytes == 2) return static_cast<short*>(data)[index] += is_mistake;
    if (item_bytes == 4) return static_cast<int*>(data)[index] += is_mistake;
    return static_cast<double*>(data)[index] += cost;
  }
};

KERNEL(THREADS) weigh(void* data, const u8* labels, const double* state, int* weights, i64* mass, i64 item_bytes,
                      i64 points) {
  const Totals totals = {data, item_bytes};
  const Share share = own_share(points, SPAN);
  const double* own = state + share.row * COLUMNS;
  const double rate = own[RATE] * LOG2_E;
  const double level = own[LEVEL];
  const double unit[] = {own[UNIT], own[UNIT + 1]};
  const auto exponent = [&](double total, double its_unit) { return lesser((total * its_unit - level) * rate, 0.0); };
  const double shift = PEAK - greater(exponent(own[TOP], unit[0]) + own[LOG_UNIT],
                                      exponent(own[TOP + 1], unit[1]) + own[LOG_UNIT + 1]);
  const double offset[] = {own[LOG_UNIT] + shift, own[LOG_UNIT + 1] + shift};

  int everywhere = 0;
  int on_side = 0;
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    const i64 index = share.row * points + point;
    const bool side = labels[point];
    const double power = exponent(totals.at(index), side ? unit[1] : unit[0]) + (side ? offset[1] : offset[0]);
    const int size = int(plain_exp2(float(power)) + 0.5f);
    weights[index] = side && item_bytes < 8 ? -size : size;
    everywhere += size;
    on_side += side ? size : 0;
  }
  const i64 both = block_sum(i64(on_side) << 32 | (everywhere - on_side));
  if (threadIdx.x == 0) {
    add_to(mass + 2 * share.row, both & 0xffffffff);
    add_to(mass + 2 * share.row + 1, both >> 32);
  }
}

// The confusion matrix is kept in shared memory as [cell][copy], so that the threads of a warp add to different
// words. One that is too large for a single copy has so many cells that global atomics seldom meet.
KERNEL(THREADS) charge(void* data, const u8* labels, const u8* predictions, const double* costs, const int* weights,
                       const i64* mass, float* average, const double* state, i64* confusion, i64* top, i64 item_bytes,
                       i64 points, i64 classes, i64 copies_) {
  DYNAMIC_SHARED(int, sums);
  const Totals totals = {data, item_bytes};
  const Share share = own_share(points, SPAN);
  const int cells = classes * classes;
  const int copies = copies_;
  const int copy = copies ? threadIdx.x % copies : 0;
  costs += share.row * cells;
  confusion += share.row * cells;
  const float factor = (state[share.row * COLUMNS + ROUND] + 1) / double(mass[2 * share.row] + mass[2 * share.row + 1]);
  for (int at = threadIdx.x; at < cells * copies; at += THREADS) sums[at] = 0;
  __syncthreads();

  double top0 = -infinity();
  double top1 = -infinity();
  for (i64 point = share.begin; point < share.end; point += THREADS) {
    const i64 index = share.row * points + point;
    const int label = labels[point];
    const int predicted = predictions[index];
    const int cell = predicted * classes + label;
    const int weight = weights[index];
    const double total = totals.add(index, predicted != label, costs[cell]);
    if (label) top1 = greater(top1, total);
    else top0 = greater(top0, total);
    average[index] += float(weight) * factor;
    if (copies) atomicAdd(sums + cell * copies + copy, greater(weight, -weight));
    else add_to(confusion + cell, greater(weight, -weight));
  }
  top0 = block_max(top0);
  top1 = block_max(top1);
  if (threadIdx.x == 0) {  // totals are not negative, so they and -infinity are in the order of their bits
    atomicMax(top + 2 * share.row, __double_as_longlong(top0));
    atomicMax(top + 2 * share.row + 1, __double_as_longlong(top1));
  }
  for (int cell = threadIdx.x; copies && cell < cells; cell += THREADS) {
    i64 sum = 0;
    for (int other = 0; other < copies; ++other) sum += sums[cell * copies + other];
    add_to(confusion + cell, sum);
  }
}

// A thread takes one problem, and adds its cells in order.
KERNEL(WARP) adapt(double* state, i64* mass, i64* confusion, const double* losses, double* top, double* levels,
                   i64 problems, i64 cells) {
  const i64 problem = i64(blockIdx.x) * WARP + threadIdx.x;
  if (problem >= problems) return;
  double* own = state + problem * COLUMNS;
  confusion += problem * cells;
  losses += problem * cells;
  top += 2 * problem;
  const double rate = own[RATE];
  double worst = 0;
  for (i64 cell = 0; cell < cells; ++cell) {
    if (confusion[cell]) worst = greater(worst, losses[cell]);
  }
  double total = 0;
  double paid = 0;
  double tilted = 0;
  for (i64 cell = 0; cell < cells; ++cell) {
    if (!confusion[cell]) continue;
    const double share = double(confusion[cell]) / own[UNIT + cell % 2];
    total += share;
    paid += share * losses[cell];
    tilted += share * plain_exp(rate * (losses[cell] - worst));
    confusion[cell] = 0;
  }
  const double mix = worst + plain_log(tilted / total) / rate;
  const double level = greater(top[0] * own[UNIT], top[1] * own[UNIT + 1]);
  const double rise = level - greater(own[TOP] * own[UNIT], own[TOP + 1] * own[UNIT + 1]) - own[DIAMETER] / rate;
  own[GAP] += float(greater(greater(mix, rise) - paid / total, 0.0));
  own[RATE] = lesser(own[DIAMETER] / own[GAP], MAX_RATE);
  own[LEVEL] = levels[problem] = level;
  own[ROUND] += 1;
  for (int side = 0; side < 2; ++side) {
    own[TOP + side] = top[side];
    top[side] = -infinity();
    mass[2 * problem + side] = 0;
  }
}
