// Matrix products, in floats, bfloat16 numbers or 8-bit integers. A row's bits do not depend on the rows beside it.

namespace floats {
typedef Vec Sum;
LONGRNN_INLINE Vec with_product(Vec sum, Vec left, Vec right) { return sum + left * right; }
#include "tiles.inc"

// Copies a row, in blocks of kDepth that lie `stride` apart.
LONGRNN_INLINE void put(const float* values, Index count, float* to, Index stride) {
  for (Index k = 0; k < count; k += kDepth, to += stride) copy(values + k, std::min(kDepth, count - k), to);
}

// Copies `from[depth, count]` as [part, kDepth, Width], with zeros beyond `count` in the last part.
template <Index Width>
static void pack(const float* from, Index stride, Index depth, Index count, float* to) {
  const Index whole = count / Width * Width;
  for (Index k = 0; k < depth; ++k, from += stride, to += Width) {
    for (Index at = 0; at < whole; at += Width) {
      if constexpr (Width % kWidth) __builtin_memcpy(to + at * kDepth, from + at, Width * sizeof(float));
      else LONGRNN_UNROLLED for (Index v = 0; v < Width; v += kWidth) store(to + at * kDepth + v, load(from + at + v));
    }
    if (whole == count) continue;
    LONGRNN_UNROLLED for (Index at = 0; at < Width; ++at)
      to[whole * kDepth + at] = whole + at < count ? from[whole + at] : 0;
  }
}
}  // namespace floats

#ifndef LONGRNN_HALVES
namespace halves = floats;  // never called, since the kernel says that it has none
#endif

constexpr Index kMostRows = 96;  // in a product, so that they stay in the second

LONGRNN_INLINE Index rounded_up(Index number, Index multiple) { return (number + multiple - 1) / multiple * multiple; }

// The size of the next of several parts: 16 rows go as 6 + 5 + 5, since a thin tile waits for its weights.
LONGRNN_INLINE Index next_part(Index left, Index most) {
  const Index parts = (left + most - 1) / most;
  return (left + parts - 1) / parts;
}

// The left operand of products with one matrix: a copy of some rows, as words [block of depth, row, kDepth]. Rows that
// lay a power of two apart would evict each other from the cache.
class Operand {
 public:
  Operand(Scratch purpose, Index rows, const Matrix& weights)
      : weights_(weights), rows_(rows), words_(scratch(purpose, rows * rounded_up(weights.depth, kDepth))) {}

  void put(Index row, const float* values, Index count) {
    if (weights_.words == Words::kIntegers) return put_rounded(row, values, count);
    if (weights_.words == Words::kHalves) return halves::put(values, count, word(row, 0), rows_ * kDepth);
    floats::put(values, count, word(row, 0), rows_ * kDepth);
  }

  void put_zeros(Index row) {
    for (Index k = 0; k < weights_.depth; k += kDepth) std::fill_n(word(row, k), kDepth, 0.0f);
    units_[row] = 0;
  }

  // result[row, weights.columns] = the first `rows` rows @ weights, or += if `add`.
  void times_weights(Index rows, float* result, bool add, Upcoming upcoming = {}) const {
    const bool wide = rows <= kRows / 2;
    if (weights_.words == Words::kIntegers)
      return in_tiles<kIntegerRows, integers::multiply<kIntegerRows, 1>, integers::multiply<kIntegerRows, 2>>(
          rows, result, add, true, upcoming);
    if (weights_.words == Words::kHalves)
      return in_tiles<kRows, halves::multiply<kRows, 1>, halves::multiply<kRows / 2, 2>>(rows, result, add, wide,
                                                                                         upcoming);
    in_tiles<kRows, floats::multiply<kRows, 1>, floats::multiply<kRows / 2, 2>>(rows, result, add, wide, upcoming);
  }

 private:
  float* word(Index row, Index k) const { return words_ + (k / kDepth * rows_ + row) * kDepth + k % kDepth; }

  // The unit changes only by powers of two, so that nearly equal rows are rounded alike, and two runs from
  // different carries can join up. What is not finite gives NaN.
  void put_rounded(Index row, const float* values, Index count) {
    constexpr std::int32_t kExponent = 0x7f800000;
    const Index whole = count / kWidth * kWidth;
    float rest[kWidth] = {};
    std::copy(values + whole, values + count, rest);
    Ints exponents = (Ints)load(rest) & kExponent;
    for (Index k = 0; k < whole; k += kWidth) {
      const Ints own = (Ints)load(values + k) & kExponent;
      exponents = own > exponents ? own : exponents;
    }
    std::int32_t largest = 64 << 23;  // smaller values count as zeros
    LONGRNN_UNROLLED for (int n = 0; n < kWidth; ++n) largest = std::max<std::int32_t>(largest, exponents[n]);
    float power;
    __builtin_memcpy(&power, &largest, sizeof power);
    units_[row] = largest == kExponent ? __builtin_nanf("") : power * (2.0f / 127);
    const float inverse = 1 / units_[row];
    for (Index k = 0; k < count; k += kWidth) {
      constexpr float kShifter = 12582912.0f + kIntegerZero;  // 1.5 * 2^23 rounds
      const Vec shifted = load(k < whole ? values + k : rest) * inverse + kShifter;
      const Bytes numbers = __builtin_convertvector(__builtin_convertvector((Bits)shifted, Shorts), Bytes);
      __builtin_memcpy(word(row, k / 4), &numbers, sizeof numbers);
    }
  }

  // Tiles are up to Height rows high, and two panels wide if `wide`, for as long as there are two.
  template <int Height, auto Narrow, auto Wide>
  void in_tiles(Index rows, float* result, bool add, bool wide, Upcoming& upcoming) const {
    const Matrix& weights = weights_;
    const Index tiles = (rows + Height - 1) / Height, height = rows / tiles, higher = rows % tiles;
    upcoming.spread_over(tiles * (weights.columns / kPanel >> wide) * ((weights.depth + kDepth - 1) / kDepth));
    Tile tile{nullptr, nullptr, 0, weights.depth * kPanel, nullptr, weights.columns, add};
    for (Index column = 0, panels; column < weights.columns; column += panels * kPanel) {
      panels = wide && column + kPanel < weights.columns ? 2 : 1;
      if (weights.units) tile.column_units = weights.units + column;
      for (Index k = 0; k < weights.depth; k += kDepth) {
        tile.panel = weights.panels + column * weights.depth + k * kPanel;
        tile.depth = std::min(kDepth, weights.depth - k);
        tile.add = add || k;
        tile.column_sums = weights.units && !k ? tile.column_units + weights.columns : nullptr;
        for (Index n = 0, first = 0; n < tiles; ++n) {
          const Index count = height + (n < higher);
          tile.left = words_ + k * rows_ + first * kDepth;
          tile.result = result + first * weights.columns + column;
          tile.row_units = units_ + first;
          upcoming.fetch_some();
          (panels == 2 ? Wide : Narrow)(count, tile);
          first += count;
        }
      }
    }
  }

  const Matrix& weights_;
  const Index rows_;
  float* const words_;
  float units_[kMostRows];
};

static void linear(const Linear& p, Index begin, Index end) {
  const Index depth = p.depth, padded = p.weights.columns;
  Operand left(Scratch::kInputs, kMostRows, p.weights);
  float* const sums = scratch(Scratch::kSums, kMostRows * padded);
  for (Index first = begin; first < end; first += kMostRows) {
    const Index rows = std::min(kMostRows, end - first);
    for (Index r = 0; r < rows; ++r) {
      left.put(r, p.left + (first + r) * depth, depth);
      if (p.bias) copy(p.bias, padded, sums + r * padded);
    }
    Upcoming upcoming;
    upcoming.add(p.left + (first + rows) * depth, depth, depth, std::min(kMostRows, end - first - rows));
    left.times_weights(rows, sums, p.bias, upcoming);
    for (Index r = 0; r < rows; ++r) copy(sums + r * padded, p.columns, p.result + (first + r) * p.columns);
  }
}

// Both operands are copied a block at a time, while the next block is fetched. A word holds `InWord` numbers.
template <int InWord, auto PackLeft, auto PackRight, auto Multiply>
static void outer_in_words(const Outer& p, Index begin, Index end) {
  constexpr Index kBlockRows = 264 / kRows * kRows, kBlockColumns = 64, kBlockDepth = InWord * kDepth;
  const Index from = begin * kPanel, to = std::min(p.columns, end * kPanel);
  float* const factors = scratch(Scratch::kInputs, kBlockRows * kDepth);
  float* const panels = scratch(Scratch::kSums, kBlockColumns * kDepth);
  for (Index top = 0; top < p.rows; top += kBlockRows) {
    const Index rows = std::min(kBlockRows, p.rows - top);
    for (Index start = 0; start < p.depth; start += kBlockDepth) {
      const Index depth = std::min(kBlockDepth, p.depth - start), words = (depth + InWord - 1) / InWord;
      const Index next_depth = std::min(kBlockDepth, p.depth - start - depth);
      const float *const left = p.left + start * p.left_stride + top, *const right = p.right + start * p.right_stride;
      PackLeft(left, p.left_stride, depth, rows, factors);
      for (Index column = from; column < to; column += kBlockColumns) {
        const Index columns = std::min(kBlockColumns, to - column), following = column + columns;
        PackRight(right + column, p.right_stride, depth, columns, panels);
        Upcoming upcoming;
        if (following < to) {
          upcoming.add(right + following, std::min(kBlockColumns, to - following), p.right_stride, depth);
        } else if (next_depth) {
          upcoming.add(left + depth * p.left_stride, rows, p.left_stride, next_depth);
          upcoming.add(right + depth * p.right_stride + from, std::min(kBlockColumns, to - from), p.right_stride,
                       next_depth);
        }
        upcoming.spread_over((rows + kRows - 1) / kRows * ((columns + kPanel - 1) / kPanel));
        for (Index at = 0; at < columns; at += kPanel) {
          for (Index first = 0; first < rows; first += kRows) {
            const Index count = std::min<Index>(kRows, rows - first);
            float* const result = p.product + (top + first) * p.product_stride + column + at;
            for (Index r = 0; r < count; ++r)
              for (Index line = 0; line < kPanel; line += 16) __builtin_prefetch(result + r * p.product_stride + line);
            upcoming.fetch_some();
            const Tile tile{factors + first * kDepth, panels + at * kDepth, words, 0, result, p.product_stride,
                            start > 0};
            Multiply(count, tile);
          }
        }
      }
    }
  }
}

static void outer(const Outer& p, Index begin, Index end) {
  if (p.in_halves)
    return outer_in_words<2, halves::pack<kRows>, halves::pack<kPanel>, halves::multiply<kRows, 1, 1, kRows>>(p, begin, end);
  outer_in_words<1, floats::pack<kRows>, floats::pack<kPanel>, floats::multiply<kRows, 1, 1, kRows>>(p, begin, end);
}
