// The LSTM's two recurrences over the compiler's vector types. kernels.h includes this once per instruction set, in a
// namespace that defines kName, kWidth (floats in a vector) and kRows (lanes whose 4 sums fit in the registers).
//
// Lanes never meet, so a thread takes its lanes through the whole window without a barrier, and a lane's bits do not
// depend on its neighbours.

typedef float Vec __attribute__((vector_size(4 * kWidth)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * kWidth)));
typedef Vec Tile[kRows][4];

#define LONGRNN_INLINE static inline __attribute__((always_inline))

LONGRNN_INLINE Vec load(const float* from) {
  Vec value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

LONGRNN_INLINE void store(float* to, Vec value) { __builtin_memcpy(to, &value, sizeof value); }

// exp(x) = scale * (1 + rest), with scale a power of two. Kept apart, the two parts give both sigmoid and tanh to
// relative accuracy. That matters: an absolute error in a closing forget gate is multiplied by cell states of 1,000.
struct Exp {
  Vec scale, rest;
};

LONGRNN_INLINE Exp exponential(Vec x) {
  const Vec limit = Vec{} + 80.0f, shifter = Vec{} + 12583039.0f;  // 1.5 * 2^23 rounds; 127 is the exponent's bias
  x = x > limit ? limit : x;                                       // NaN fails both comparisons and passes through
  x = x < -limit ? -limit : x;
  const Vec shifted = x * 1.44269504f + shifter;
  const Vec n = shifted - shifter;
  const Vec r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, the first exact in a product
  // A least-squares fit of (expm1(r) - r) / r^2 at Chebyshev nodes of |r| <= ln 2 / 2: relative error 2.5e-8.
  const Vec fit = (((1.39336439e-3f * r + 8.36317521e-3f) * r + 4.16664667e-2f) * r + 0.166665763f) * r + 0.5f;
  return {(Vec)((Bits)shifted << 23), r * r * fit + r};
}

LONGRNN_INLINE Vec sigmoid(Vec x) {
  const Exp e = exponential(-x);
  return 1.0f / (e.scale * e.rest + (e.scale + 1.0f));
}

LONGRNN_INLINE Vec tanh(Vec x) {
  const Exp e = exponential(x + x);
  const Vec expm1 = e.scale * e.rest + (e.scale - 1.0f);
  return expm1 / (expm1 + 2.0f);
}

// tile[r] += rows[r][0:depth] @ panel[depth, 4 vectors], with the sums in registers. A row's floats are Step apart.
template <int Rows, int Step = 1>
__attribute__((noinline)) static void multiply(Index count, const float* const* rows, const float* panel, Index depth,
                                               Tile& tile) {
  if constexpr (Rows > 1) {
    if (count < Rows) return multiply<Rows - 1, Step>(count, rows, panel, depth, tile);
  }
  Vec sums[Rows][4];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r)
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) sums[r][v] = tile[r][v];
  for (Index k = 0; k < depth; ++k, panel += 4 * kWidth) {
    Vec factors[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) factors[r] = rows[r][k * Step] - Vec{};
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Vec weights = load(panel + v * kWidth);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) sums[r][v] += factors[r] * weights;
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r)
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) tile[r][v] = sums[r][v];
}

// The size of the next tile: 16 rows go as 6 + 5 + 5, since a thin tile waits for its weights.
LONGRNN_INLINE Index tile_rows(Index left) {
  const Index tiles = (left + kRows - 1) / kRows;
  return (left + tiles - 1) / tiles;
}

// to[r] = addends[r] + inputs[r] @ input weights, for `total` rows.
static void project(const Forward& p, Index total, const float* const* inputs, const float* const* addends, float* to) {
  const Index H = p.hidden;
  Tile tile;
  for (Index unit = 0; unit < H; unit += kWidth) {
    for (Index first = 0, count; first < total; first += count) {
      count = tile_rows(total - first);
      for (Index r = 0; r < count; ++r)
        for (int gate = 0; gate < 4; ++gate) tile[r][gate] = load(addends[first + r] + gate * H + unit);
      multiply<kRows>(count, inputs + first, p.input_panels + 4 * unit * p.features, p.features, tile);
      for (Index r = 0; r < count; ++r)
        for (int gate = 0; gate < 4; ++gate) store(to + ((first + r) * 4 + gate) * H + unit, tile[r][gate]);
    }
  }
}

// Narrow the range within which the first cell state could have been wrong without showing in an output.
LONGRNN_INLINE void watch(const Forward& p, Index offset, Vec forget, Vec c, Vec slope) {
  const Index size = p.lanes * p.hidden;
  float *const kept = p.leeway + offset, *const below = kept + size, *const above = below + size;
  const Vec share = load(kept) * forget, inward = (c < 0 ? -c : c) - p.saturated;
  const Vec steepness = slope + 4.0f * p.tolerance;  // so the range stays within 1/4, over which the slope holds
  const Vec near = (inward * steepness > p.tolerance ? inward * steepness : Vec{} + p.tolerance) / (share * steepness);
  store(kept, share);
  store(below, c < -p.saturated || load(below) < near ? load(below) : near);
  store(above, c > p.saturated || load(above) < near ? load(above) : near);
}

// One step of `lanes` lanes from `begin`, given each one's previous h and what its input adds to the gates.
static void advance(const Forward& p, Index step, Index begin, Index lanes, const float* const* previous,
                    const float* const* addends) {
  const Index H = p.hidden;
  Tile tile;
  for (Index unit = 0; unit < H; unit += kWidth) {
    for (Index first = 0, count; first < lanes; first += count) {
      count = tile_rows(lanes - first);
      for (Index r = 0; r < count; ++r)
        for (int gate = 0; gate < 4; ++gate) tile[r][gate] = load(addends[first + r] + gate * H + unit);
      multiply<kRows>(count, previous + first, p.hidden_panels + 4 * unit * H, H, tile);
      // Short loops of independent rows overlap in the pipeline, where one long chain a row would not.
      for (Index r = 0; r < count; ++r) {
        Vec* gates = tile[r];
        gates[0] = sigmoid(gates[0]), gates[1] = sigmoid(gates[1]);
        gates[2] = tanh(gates[2]), gates[3] = sigmoid(gates[3]);
      }
      for (Index r = 0; r < count; ++r) {
        const Vec* gates = tile[r];
        const Index lane = begin + first + r, at = p.at(step, lane);
        const Vec c = gates[1] * load(p.last_c + lane * H + unit) + gates[0] * gates[2];
        store(p.last_c + lane * H + unit, c);
        const Vec squashed = tanh(c), h = gates[3] * squashed;
        store(p.outputs + at * H + unit, h);
        if (p.leeway) watch(p, lane * H + unit, gates[1], c, gates[3] - h * squashed);
        if (!p.gates) continue;
        store(p.cells + at * H + unit, c);
        for (int gate = 0; gate < 4; ++gate) store(p.gates + (at * 4 + gate) * H + unit, gates[gate]);
      }
    }
  }
}

// Inputs are projected a few steps at a time, into a buffer that stays in cache: the projection runs at the rate of a
// large product even for one lane, and no [position, lane, 4 hidden] array is written for it.
static void forward_block(const Forward& p, Index begin, Index end) {
  constexpr Index kProjectedRows = 48;
  const Index H = p.hidden, lanes = end - begin, stride = (kProjectedRows + lanes - 1) / lanes;
  const std::vector<float> zeros(H);
  std::vector<Aligned> buffer(p.features ? (stride * lanes * 4 * H + 15) / 16 : 0);
  float* const projected = reinterpret_cast<float*>(buffer.data());
  std::vector<const float*> previous(lanes), inputs(stride * lanes), addends(stride * lanes);

  std::copy(p.first_c + begin * H, p.first_c + end * H, p.last_c + begin * H);
  for (int part = 0; p.leeway && part < 3; ++part)
    std::fill_n(p.leeway + (part * p.lanes + begin) * H, lanes * H, part ? __builtin_inff() : 1.0f);
  for (Index r = 0; r < lanes; ++r) previous[r] = p.first_h + (begin + r) * H;
  for (Index start = 0; start < p.positions; start += stride) {
    const Index steps = std::min(stride, p.positions - start);
    for (Index r = 0; r < steps * lanes; ++r) {
      const Index step = start + r / lanes, lane = begin + r % lanes;
      addends[r] = p.table + p.row(step, lane);
      inputs[r] = p.inputs + p.input_at(step, lane) * p.features;
    }
    if (p.features) {
      project(p, steps * lanes, inputs.data(), addends.data(), projected);
      for (Index r = 0; r < steps * lanes; ++r) addends[r] = projected + r * 4 * H;
    }
    for (Index step = start; step < start + steps; ++step) {
      for (Index r = 0; r < lanes; ++r) {
        if (!p.resets[p.at(step, begin + r)]) continue;
        previous[r] = zeros.data();
        std::fill_n(p.last_c + (begin + r) * H, H, 0.0f);
        if (p.leeway) std::fill_n(p.leeway + (begin + r) * H, H, 0.0f);
      }
      advance(p, step, begin, lanes, previous.data(), addends.data() + (step - start) * lanes);
      for (Index r = 0; r < lanes; ++r) previous[r] = p.outputs + p.at(step, begin + r) * H;
    }
  }
  for (Index r = 0; r < lanes; ++r) std::copy_n(previous[r], H, p.last_h + (begin + r) * H);
}

static void forward(const Forward& whole, Index begin, Index end) {
  const Index blocks = whole.positions / whole.block, carry = whole.lanes * whole.hidden;
  const float *h = whole.first_h, *c = whole.first_c;
  for (Index n = 0; n < blocks; ++n) {
    const Index index = whole.reverse ? blocks - 1 - n : n;
    const Index input_at = index * whole.block * whole.lanes, at = input_at * whole.directions;
    Forward p = whole;
    p.positions = p.block, p.first_h = h, p.first_c = c;
    p.ids += input_at, p.inputs += input_at * p.features, p.resets += at, p.outputs += at * p.hidden;
    h = p.last_h += index * carry, c = p.last_c += index * carry;
    if (p.gates) p.gates += at * 4 * p.hidden, p.cells += at * p.hidden;
    if (p.leeway) p.leeway += index * 3 * carry;
    forward_block(p, begin, end);
  }
}

// Turn one position's saved gates into their cotangents, and add those to the table's gradient.
static void retreat(const Backward& p, Index step, Index lane, float* d_table) {
  const Index H = p.hidden, at = p.at(step, lane);
  const bool reset = p.resets[at], has_next = step + 1 < p.positions;
  const Index next = has_next ? p.at(step + 1, lane) : at;
  const float* old_c = step ? p.cells + p.at(step - 1, lane) * H : p.first_c + lane * H;
  float* gates = p.gates + at * 4 * H;
  float* d_row = d_table + p.row(step, lane);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec i = load(gates + unit), f = load(gates + H + unit);
    const Vec g = load(gates + 2 * H + unit), o = load(gates + 3 * H + unit);
    const Vec squashed = tanh(load(p.cells + at * H + unit));
    const Vec d_h = load(p.d_h + lane * H + unit) + load(p.d_outputs + at * H + unit);
    const Vec d_c = load(p.d_c + lane * H + unit) + d_h * o * ((1.0f - squashed) * (1.0f + squashed));
    const Vec d_gates[4] = {d_c * g * (i * (1.0f - i)), d_c * (reset ? Vec{} : load(old_c + unit)) * (f * (1.0f - f)),
                            d_c * i * ((1.0f - g) * (1.0f + g)), d_h * squashed * (o * (1.0f - o))};
    for (int gate = 0; gate < 4; ++gate) {
      store(gates + gate * H + unit, d_gates[gate]);
      store(d_row + gate * H + unit, load(d_row + gate * H + unit) + d_gates[gate]);
    }
    store(p.d_c + lane * H + unit, reset ? Vec{} : d_c * f);
    // The next position's cell state has been used for the last time, so its place can take the h it started from.
    if (has_next) store(p.cells + next * H + unit, p.resets[next] ? Vec{} : o * squashed);
  }
  if (step) return;
  for (Index unit = 0; unit < H; unit += kWidth)
    store(p.cells + at * H + unit, reset ? Vec{} : load(p.first_h + lane * H + unit));
}

static void backward(const Backward& p, Index begin, Index end, float* d_table) {
  const Index H = p.hidden;
  const float* rows[kRows];
  Tile tile;
  std::fill_n(d_table, p.table_rows * 4 * H, 0.0f);
  for (Index step = p.positions - 1; step >= 0; --step) {
    for (Index lane = begin; lane < end; ++lane) retreat(p, step, lane, d_table);
    for (Index unit = 0; unit < H; unit += 4 * kWidth) {
      for (Index first = begin, count; first < end; first += count) {
        count = tile_rows(end - first);
        for (Index r = 0; r < count; ++r) {
          rows[r] = p.gates + p.at(step, first + r) * 4 * H;
          for (int v = 0; v < 4; ++v) tile[r][v] = Vec{};
        }
        multiply<kRows>(count, rows, p.panels + unit * 4 * H, 4 * H, tile);
        for (Index r = 0; r < count; ++r)
          for (int v = 0; v < 4 && unit + v * kWidth < H; ++v)
            store(p.d_h + (first + r) * H + unit + v * kWidth, p.resets[p.at(step, first + r)] ? Vec{} : tile[r][v]);
      }
    }
  }
}

// Both factors are copied a block at a time, since rows a power of two apart would evict each other from the cache.
static void outer(const Outer& p, Index begin, Index end) {
  constexpr Index kDepth = 1024 / kWidth, kSlab = 16 * kRows, kPanel = 4 * kWidth, kColumns = 512;
  const Index slabs = (p.rows + kSlab - 1) / kSlab;
  std::vector<Aligned> buffer(kDepth * (kColumns + slabs * kSlab) / 16);
  float *const panels = reinterpret_cast<float*>(buffer.data()), *const factors = panels + kDepth * kColumns;
  const float* rows[kRows];
  Tile tile;
  for (Index left = begin; left < end; left += kColumns) {
    const Index columns = std::min(kColumns, end - left);
    for (Index start = 0; start < p.depth; start += kDepth) {
      const Index depth = std::min(kDepth, p.depth - start);
      for (Index k = 0; k < depth; ++k) {
        const Index at = (start + k) * p.directions;
        const float *const from = p.right + at * p.columns + left, *const other = p.left + at * p.rows;
        // The rows are too short, and too far apart, for the processor to fetch them ahead by itself.
        const Index ahead = std::min<Index>(8, p.depth - 1 - start - k) * p.directions;
        for (Index column = 0; column < columns; column += kPanel) {
          for (int v = 0; v < kPanel; v += 16) __builtin_prefetch(from + ahead * p.columns + column + v);
#pragma GCC unroll 4
          for (int v = 0; v < kPanel; v += kWidth)
            store(panels + column * kDepth + k * kPanel + v, load(from + column + v));
        }
        for (Index top = 0; top < p.rows; top += kSlab) {
          float* const to = factors + top * kDepth + k * kSlab;
          const Index count = std::min(kSlab, p.rows - top);
          Index i = 0;
          for (; i + kWidth <= count; i += kWidth) {
            __builtin_prefetch(other + ahead * p.rows + top + i);
            store(to + i, load(other + top + i));
          }
          for (; i < count; ++i) to[i] = other[top + i];
        }
      }
      for (Index column = 0; column < columns; column += kPanel) {
        for (Index first = 0; first < p.rows; first += kRows) {
          const Index count = std::min<Index>(kRows, p.rows - first);
          float* const to = p.product + first * p.columns + left + column;
          for (Index r = 0; r < count; ++r) {
            rows[r] = factors + first / kSlab * kSlab * kDepth + first % kSlab + r;
            for (int v = 0; v < 4; ++v) tile[r][v] = start ? load(to + r * p.columns + v * kWidth) : Vec{};
          }
          multiply<kRows, kSlab>(count, rows, panels + column * kDepth, depth, tile);
          for (Index r = 0; r < count; ++r)
            for (int v = 0; v < 4; ++v) store(to + r * p.columns + v * kWidth, tile[r][v]);
        }
      }
    }
  }
}

constexpr Kernel kKernel{kName, kWidth, forward, backward, outer};

#undef LONGRNN_INLINE
