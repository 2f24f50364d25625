// The innermost loop of a product. It is included in a namespace that defines a `Sum` and its `with_product`.

// The left operand's element (row, k) is at row * RowStride + k * Step.
template <int Rows, int Panels, int RowStride = kDepth, int Step = 1>
__attribute__((noinline)) static void multiply(Index rows, const Tile& tile) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply<Rows - 1, Panels, RowStride, Step>(rows, tile);
  }
  constexpr int kVectors = 2 * Panels;
  const float *left = tile.left, *panel = tile.panel;
  const Index stride = tile.panel_stride;
  Sum sums[Rows][kVectors];
  LONGRNN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    Sum first{};
    if constexpr (std::is_same_v<Sum, Ints>) {
      if (tile.column_sums) first = -kIntegerZero * __builtin_convertvector(load(tile.column_sums + v * kWidth), Ints);
    }
    LONGRNN_UNROLLED for (int r = 0; r < Rows; ++r) sums[r][v] = first;
  }
  if (tile.depth < 1) __builtin_unreachable();  // or GCC would keep a second copy of the sums for that case
#pragma GCC unroll 2
  for (Index k = tile.depth; k; --k, left += Step, panel += kPanel) {
    // Whichever operand has fewer vectors is held in registers.
    if constexpr (Rows < kVectors) {
      Vec factors[Rows];
      LONGRNN_UNROLLED for (int r = 0; r < Rows; ++r) factors[r] = broadcast(left + r * RowStride);
      LONGRNN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vec weights = load(panel + v / 2 * stride + v % 2 * kWidth);
        LONGRNN_UNROLLED for (int r = 0; r < Rows; ++r) sums[r][v] = with_product(sums[r][v], factors[r], weights);
      }
    } else {
      Vec weights[kVectors];
      LONGRNN_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = load(panel + v / 2 * stride + v % 2 * kWidth);
      LONGRNN_UNROLLED for (int r = 0; r < Rows; ++r) {
        const Vec factor = broadcast(left + r * RowStride);
        LONGRNN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = with_product(sums[r][v], factor, weights[v]);
      }
    }
  }
  float* result = tile.result;
  const Index result_stride = tile.result_stride;
  const bool add = tile.add;
  LONGRNN_UNROLLED for (int r = 0; r < Rows; ++r, result += result_stride) {
    LONGRNN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      Vec sum = __builtin_convertvector(sums[r][v], Vec);
      if constexpr (std::is_same_v<Sum, Ints>) sum *= load(tile.column_units + v * kWidth) * tile.row_units[r];
      store(result + v * kWidth, add ? sum + load(result + v * kWidth) : sum);
    }
  }
}
