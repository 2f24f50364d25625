// Products of bfloat16 numbers, with sums in floats, on AVX-512. Each word of an operand is two neighbours in depth.

typedef Vec Sum;
LONGRNN_INLINE Vec with_product(Vec sum, Vec left, Vec right) {
  return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)right);
}
#include "tiles.inc"

// Up to a vector of values, and zeros beyond `count`.
LONGRNN_INLINE Vec load_some(const float* from, Index count) {
  return _mm512_maskz_loadu_ps((1u << std::clamp<Index>(count, 0, kWidth)) - 1, from);
}

// The values of `first` and then those of `second`, rounded.
LONGRNN_INLINE Vec rounded(Vec first, Vec second) { return (Vec)_mm512_cvtne2ps_pbh(second, first); }

// Rounds a row to words, in blocks of kDepth that lie `stride` apart.
static void put(const float* values, Index count, float* to, Index stride) {
  const auto place = [=](Index at) { return to + at / (2 * kDepth) * stride + at % (2 * kDepth) / 2; };
  Index at = 0;
  for (; at + 2 * kWidth <= count; at += 2 * kWidth)
    store(place(at), rounded(load(values + at), load(values + at + kWidth)));
  if (at < count)
    store(place(at), rounded(load_some(values + at, count - at), load_some(values + at + kWidth, count - at - kWidth)));
}

// As the `pack` of floats, with two rows of `from` in each row of words.
template <Index Width>
static void pack(const float* from, Index stride, Index depth, Index count, float* to) {
  constexpr Index kPiece = std::min<Index>(Width, kWidth);
  constexpr Ints kPlaces{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const __m512i in_turn = (__m512i)(kPlaces | (kPlaces + kWidth) << 16);
  for (Index k = 0; k < depth; k += 2, from += 2 * stride, to += Width) {
    const Index second_count = k + 1 < depth ? count : 0;
    for (Index part = 0; part < count; part += Width) {
      LONGRNN_UNROLLED for (Index v = 0; v < Width; v += kPiece) {
        const Index at = part + v;
        const bool whole = at + kWidth <= second_count;
        const Vec first = whole ? load(from + at) : load_some(from + at, count - at);
        const Vec second = whole ? load(from + stride + at) : load_some(from + stride + at, second_count - at);
        const __m512i words = _mm512_permutexvar_epi16(in_turn, (__m512i)rounded(first, second));
        _mm512_mask_storeu_epi32(to + part * kDepth + v, (1u << kPiece) - 1, words);
      }
    }
  }
}
