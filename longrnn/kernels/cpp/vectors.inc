// Vectors, what a tile of them is given, and the gates' nonlinearities.

typedef float Vec __attribute__((vector_size(4 * kWidth)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * kWidth)));
typedef std::int32_t Ints __attribute__((vector_size(4 * kWidth)));
typedef std::uint16_t Shorts __attribute__((vector_size(2 * kWidth)));

LONGRNN_INLINE Vec load(const float* from) {
  Vec value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

LONGRNN_INLINE void store(float* to, Vec value) { __builtin_memcpy(to, &value, sizeof value); }

// It copies bits, since the word may be two integers.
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
  bool add;                               // to what `result` holds
  const float *row_units, *column_units;  // of integers
};

// exp(x) = scale * (1 + rest), with scale a power of two. Kept apart, the two parts give both sigmoid and tanh to
// relative accuracy. That matters: an absolute error in a closing forget gate is multiplied by cell states of 1,000.
struct Exp {
  Vec scale, rest;
};

// Each operation is done for all N vectors before the next, since one vector's long chain would leave the units idle.
template <int N>
LONGRNN_INLINE void exponentials(const Vec (&x)[N], Exp (&result)[N]) {
#define LONGRNN_EACH LONGRNN_UNROLLED for (int n = 0; n < N; ++n)
  Vec limit = Vec{} + 80.0f, least = -limit;
  asm("" : "+m"(limit), "+m"(least));      // GCC uses the instructions for minimum and maximum only between variables
  const Vec shifter = Vec{} + 12583039.0f;  // 1.5 * 2^23 rounds; 127 is the exponent's bias
  Vec r[N], shifted[N], fit[N];
  LONGRNN_EACH r[n] = limit < x[n] ? limit : x[n];  // NaN fails both comparisons and passes through
  LONGRNN_EACH r[n] = r[n] < least ? least : r[n];
  LONGRNN_EACH shifted[n] = r[n] * 1.44269504f + shifter;
  LONGRNN_EACH {
    const Vec power = shifted[n] - shifter;
    r[n] = r[n] - power * 0.693359375f + power * 2.12194440e-4f;  // ln 2 in two parts, the first exact in a product
  }
  // A least-squares fit of (expm1(r) - r) / r^2 at Chebyshev nodes of |r| <= ln 2 / 2: relative error 2.5e-8.
  LONGRNN_EACH fit[n] = 1.39336439e-3f * r[n] + 8.36317521e-3f;
  LONGRNN_EACH fit[n] = fit[n] * r[n] + 4.16664667e-2f;
  LONGRNN_EACH fit[n] = fit[n] * r[n] + 0.166665763f;
  LONGRNN_EACH fit[n] = fit[n] * r[n] + 0.5f;
  LONGRNN_EACH result[n] = {(Vec)((Bits)shifted[n] << 23), r[n] * r[n] * fit[n] + r[n]};
#undef LONGRNN_EACH
}

// Given exp(-x).
LONGRNN_INLINE Vec sigmoid(Exp e) { return 1.0f / (e.scale * e.rest + (e.scale + 1.0f)); }

// Given exp(2 x).
LONGRNN_INLINE Vec tanh(Exp e) {
  const Vec expm1 = e.scale * e.rest + (e.scale - 1.0f);
  return expm1 / (expm1 + 2.0f);
}

template <int N>
LONGRNN_INLINE void tanh_of_vectors(const float* from, float* to) {
  Vec doubled[N];
  Exp e[N];
  LONGRNN_UNROLLED for (int n = 0; n < N; ++n) doubled[n] = 2.0f * load(from + n * kWidth);
  exponentials(doubled, e);
  LONGRNN_UNROLLED for (int n = 0; n < N; ++n) store(to + n * kWidth, tanh(e[n]));
}

// `count` is a whole number of vectors.
static void tanh_of_row(const float* from, Index count, float* to) {
  Index at = 0;
  for (; at + 4 * kWidth <= count; at += 4 * kWidth) tanh_of_vectors<4>(from + at, to + at);
  for (; at < count; at += kWidth) tanh_of_vectors<1>(from + at, to + at);
}
