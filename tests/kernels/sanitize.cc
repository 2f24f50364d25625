// Runs every instruction set on heap buffers of exactly the promised sizes, and prints a digest of each one's results.
#include <cmath>
#include <cstdio>
#include <memory>

#include "kernels.h"

using namespace longrnn;
using Floats = std::vector<float>;

static float value(Index seed, Index row, Index column) { return 0.3f * std::sin(seed + 1.7f * row + 0.37f * column); }

static Floats dense(Index seed, Index size) {
  Floats values(size);
  for (Index i = 0; i < size; ++i) values[i] = value(seed, 0, i);
  return values;
}

static Floats panels(Index seed, Index depth, Index H, Index width) {
  Floats packed;
  for (Index unit = 0; unit < H; unit += width)
    for (Index k = 0; k < depth; ++k)
      for (Index i = 0; i < 4 * width; ++i) packed.push_back(value(seed, k, i / width * H + unit + i % width));
  packed.shrink_to_fit();
  return packed;
}

static Floats transposed_panels(Index seed, Index H, Index width) {
  Floats packed;
  for (Index unit = 0; unit < H; unit += 4 * width)
    for (Index k = 0; k < 4 * H; ++k)
      for (Index i = unit; i < unit + 4 * width; ++i) packed.push_back(i < H ? value(seed, i, k) : 0);
  packed.shrink_to_fit();
  return packed;
}

// The last of S interleaved directions, which is the one that reaches the ends of the buffers.
static double run(const Kernel& kernel, Index T, Index B, Index H, Index D, Index S, bool reverse) {
  const Index rows = 3, N = T * B, d = S - 1, block = T % 3 ? T : T / 3, carries = T / block * B * H;
  std::vector<std::int32_t> ids(N);
  const auto resets = std::make_unique<bool[]>(N * S);
  for (Index i = 0; i < N; ++i) ids[i] = i % 5 - 1, resets[i * S + d] = i % 7 == 3;  // two ids are out of range
  const Floats h = dense(1, B * H), c = dense(2, B * H), table = dense(3, rows * 4 * H), inputs = dense(4, N * D);
  const Floats w_in = panels(5, D, H, kernel.width), w = panels(6, H, H, kernel.width);
  const Floats w_back = transposed_panels(6, H, kernel.width), d_outputs = dense(7, N * S * H);
  Floats outputs(N * S * H), last_h(carries), last_c(carries), leeway(3 * carries);
  Floats gates(N * S * 4 * H), cells(N * S * H), d_table(rows * 4 * H), d_weights(H * 4 * H);
  Floats d_h = dense(8, B * H), d_c = dense(9, B * H);
  float *const own_gates = gates.data() + d * 4 * H, *const own_cells = cells.data() + d * H;
  const Sequence sequence{T, B, S, H, rows, reverse, ids.data(), resets.get() + d, h.data(), c.data()};
  Forward forward{sequence, D, table.data(), inputs.data(), w_in.data(), w.data(), outputs.data() + d * H,
                  nullptr, nullptr, block, last_h.data(), last_c.data(), leeway.data(), 1e-5f, 7.0f};
  kernel.forward(forward, 0, B);
  forward.gates = own_gates, forward.cells = own_cells, forward.leeway = nullptr;
  const Backward backward{sequence, w_back.data(), d_outputs.data() + d * H, own_gates, own_cells,
                          d_h.data(), d_c.data()};
  for (const auto& [begin, end] : {std::pair{Index{0}, B / 3}, std::pair{B / 3, B}}) {
    if (begin == end) continue;
    kernel.forward(forward, begin, end);
    kernel.backward(backward, begin, end, d_table.data());
  }
  kernel.outer({N, S, H, 4 * H, own_cells, own_gates, d_weights.data()}, 0, 4 * H);
  double digest = 0;
  for (const Floats* result : {&outputs, &last_h, &last_c, &gates, &cells, &d_table, &d_weights, &d_h, &d_c})
    for (size_t i = 0; i < result->size(); ++i) digest += std::fabs((*result)[i]) * (1 + i % 3);
  return digest;
}

int main() {
  for (const Kernel& kernel : supported_kernels()) {
    double digest = 0;
    for (Index T : {1, 2, 51})
      for (Index B : {1, 2, 13})
        for (Index H : {16, 144})
          for (Index D : {0, 5}) digest += run(kernel, T, B, H, D, 1 + (T + B) % 2, (T + B + D) % 2);
    std::printf("%s %.3f\n", kernel.name, digest);
  }
}
