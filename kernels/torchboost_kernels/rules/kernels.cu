// `running [P, B, k - 1, width**s]` has running sums along every feature. A list is taken as three features, with
// leading ones of a single bin and a single test to make up the number.

struct Axis {
  int first_cut, tests, bins;
};

// The bins where a test holds, as three running sums with signs: at `upto`, at bin 0 and at the last bin.
struct Test {
  int upto;
  bool without_missing, is_right;
  HELPER Test(const int* splits, Axis axis, int number) {
    const int* cut = splits + 3 * (axis.first_cut + number / 2);
    upto = axis.bins > 1 ? cut[1] : 0;
    without_missing = axis.bins > 1 && cut[2];
    is_right = number % 2;
  }
  // Of term 0, 1 or 2.
  HELPER int bin(int term, Axis axis) const { return term == 0 ? upto : term == 1 ? 0 : axis.bins - 1; }
  HELPER int sign(int term) const { return term == 2 ? is_right : (term == 0 ? 1 : -without_missing) * (is_right ? -1 : 1); }
};

// A block takes one list in one problem, and a thread some of its rules.
KERNEL(BLOCK) best_rules(const i64* running, const i64* features, const int* splits, const i64* starts, i64* least,
                           i64* index, i64 problems, i64 size, i64 width, i64 classes) {
  const auto axis_at = [&](int place) -> Axis {
    if (place < 0) return {0, 1, 1};
    const i64 feature = features[blockIdx.x / problems * size + place];
    return {int(starts[feature]), int(2 * (starts[feature + 1] - starts[feature])), int(width)};
  };
  const Axis first = axis_at(size - 3);
  const Axis second = axis_at(size - 2);
  const Axis last = axis_at(size - 1);
  const int cells = first.bins * second.bins * last.bins;
  running += blockIdx.x * (classes - 1) * cells;

  i64 best = 0;
#pragma unroll 1
  for (int label = 1; label < classes; ++label) best = lesser(best, running[i64(label) * cells - 1]);
  i64 found = -1;
#pragma unroll 1
  for (int tests = threadIdx.x; tests < first.tests * second.tests * last.tests; tests += BLOCK) {
    const Test a(splits, first, tests / last.tests / second.tests);
    const Test b(splits, second, tests / last.tests % second.tests);
    const Test c(splits, last, tests % last.tests);
    i64 on_inside = 0, on_outside = 0;
    int inner = 0, outer = 0;
#pragma unroll 1
    for (int label = 1; label < classes; ++label) {
      const i64* own = running + i64(label - 1) * cells;
      i64 inside = 0;
#pragma unroll 1
      for (int i = 0; i < 3; ++i) {
#pragma unroll 1
        for (int j = 0; a.sign(i) && j < 3; ++j) {
          const i64* row = own + (a.bin(i, first) * second.bins + b.bin(j, second)) * last.bins;
#pragma unroll
          for (int l = 0; l < 3; ++l) {
            if (const int sign = a.sign(i) * b.sign(j) * c.sign(l)) inside += sign * row[c.bin(l, last)];
          }
        }
      }
      const i64 outside = own[cells - 1] - inside;
      if (inside < on_inside) inner = label;
      if (outside < on_outside) outer = label;
      on_inside = lesser(on_inside, inside);
      on_outside = lesser(on_outside, outside);
    }
    if (on_inside + on_outside < best) {
      best = on_inside + on_outside;
      found = (tests * classes + inner) * (classes - 1) + outer - (outer > inner);
    }
  }
  const i64 everyone_s = block_min(best);
  found = block_min(best == everyone_s ? found : Least::NONE);
  if (threadIdx.x == 0) {
    least[blockIdx.x] = everyone_s;
    index[blockIdx.x] = found;
  }
}
