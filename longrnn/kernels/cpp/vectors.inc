// Vectors, what a tile of them is given, and the gates' nonlinearities.

typedef float Vec __attribute__((vector_size(4 * kWidth)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * kWidth)));
typedef std::int32_t Ints __attribute__((vector_size(4 * kWidth)));
typedef std::uint16_t Shorts __attribute__((vector_size(2 * kWidth)));
typedef std::uint8_t Bytes __attribute__((vector_size(kWidth)));

LONGRNN_INLINE Vec load(const float* from) {
  Vec value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

LONGRNN_INLINE void store(float* to, Vec value) { __builtin_memcpy(to, &value, sizeof value); }

// It copies bits, since the word may be four integers.
LONGRNN_INLINE Vec broadcast(const float* from) {
  std::int32_t word;
  __builtin_memcpy(&word, from, sizeof word);
  return (Vec)(Ints{} + word);
}

// For short rows, where a call to the C library would cost as much as the copy.
LONGRNN_INLINE void copy(const float* from, Index count, float* to) {
  Index at = 0;
  for (; at + kWidth <= count; at += kWidth) store(to + at, load(from + at));
  for (; at < count; ++at) to[at] = from[at];
}

constexpr Index kPanel = 2 * kWidth;
constexpr Index kDepth = 128;  // of a tile, so that its part of a panel stays in the first cache

// Some rows times some panels, with the sums in registers.
struct Tile {
  const float *left, *panel;
  Index depth, panel_stride;
  float* result;
  Index result_stride;
  bool add;  // to what `result` holds
  // Of integers. `column_sums` is null in all tiles of a column but the first.
  const float *row_units, *column_units, *column_sums;
};

// Fills to[0:count] with exp(argument(at)) + addend. With 1 and -1 that gives sigmoid and tanh to relative accuracy,
// which matters: an absolute error in a closing forget gate is multiplied by cell states of 1,000.
//
// Each operation is done for N vectors before the next, since one vector's long chain would leave the units idle. For the
// same reason the divisions that follow are left to another loop.
template <int N = 4, typename Argument>
LONGRNN_INLINE void exponentials(Argument argument, float addend, Index count, float* to, Index at = 0) {
#define LONGRNN_EACH LONGRNN_UNROLLED for (int n = 0; n < N; ++n)
  Vec limit = Vec{} + 80.0f, least = -limit;
  asm("" : "+m"(limit), "+m"(least));       // GCC uses the instructions for minimum and maximum only between variables
  const Vec shifter = Vec{} + 12583039.0f;  // 1.5 * 2^23 rounds; 127 is the exponent's bias
  for (; at + N * kWidth <= count; at += N * kWidth) {
    Vec r[N], scale[N];
    LONGRNN_EACH {
      Vec x = argument(at + n * kWidth);
      x = limit < x ? limit : x;  // NaN fails both comparisons and passes through
      r[n] = x < least ? least : x;
    }
    LONGRNN_EACH {
      const Vec shifted = r[n] * 1.44269504f + shifter, power = shifted - shifter;
      r[n] = r[n] - power * 0.693359375f + power * 2.12194440e-4f;  // ln 2 in two parts, the first exact in a product
      scale[n] = (Vec)((Bits)shifted << 23);
    }
    LONGRNN_EACH {
      // A least-squares fit of (expm1(r) - r) / r^2 at Chebyshev nodes of |r| <= ln 2 / 2: relative error 2.5e-8.
      const Vec square = r[n] * r[n];
      const Vec high = 1.39336439e-3f * square + (8.36317521e-3f * r[n] + 4.16664667e-2f);
      const Vec rest = square * (high * square + (0.166665763f * r[n] + 0.5f)) + r[n];
      store(to + at + n * kWidth, scale[n] * rest + (scale[n] + addend));
    }
  }
#undef LONGRNN_EACH
  if constexpr (N > 1) exponentials<1>(argument, addend, count, to, at);
}

// The arguments that the gates need.
struct NegatedSum {
  const float *first, *second;
  LONGRNN_METHOD Vec operator()(Index at) const { return -load(first + at) - load(second + at); }
};

struct DoubledSum {
  const float *first, *second;
  LONGRNN_METHOD Vec operator()(Index at) const { return 2.0f * (load(first + at) + load(second + at)); }
};

struct Doubled {
  const float* values;
  LONGRNN_METHOD Vec operator()(Index at) const { return 2.0f * load(values + at); }
};

// These prepare `count` values, a whole number of vectors, for `sigmoid` or `tanh`.
static void for_sigmoid(const float* first, const float* second, Index count, float* to) {
  exponentials(NegatedSum{first, second}, 1, count, to);
}

static void for_tanh(const float* first, const float* second, Index count, float* to) {
  exponentials(DoubledSum{first, second}, -1, count, to);
}

static void for_tanh(const float* values, Index count, float* to) { exponentials(Doubled{values}, -1, count, to); }

LONGRNN_INLINE Vec sigmoid(Vec prepared) { return 1.0f / prepared; }

LONGRNN_INLINE Vec tanh(Vec prepared) { return prepared / (prepared + 2.0f); }
