// Runs every instruction set on heap buffers of exactly the promised sizes, and prints digests of each one's results: in
// floats, and in halves and in integers if it has them.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <thread>

#include "kernels.h"

using namespace longrnn;
using Floats = std::vector<float>;

static float value(Index seed, Index row, Index column) { return 0.3f * std::sin(seed + 1.7f * row + 0.37f * column); }

static Floats dense(Index seed, Index size) {
  Floats values(size);
  for (Index i = 0; i < size; ++i) values[i] = value(seed, 0, i);
  return values;
}

static double digest_of(std::initializer_list<const Floats*> results) {
  double digest = 0;
  for (const Floats* result : results)
    for (size_t i = 0; i < result->size(); ++i) digest += std::fabs((*result)[i]) * (1 + i % 3);
  return digest;
}

struct Packed {
  Floats panels, units;
  Matrix matrix;

  Packed(Index seed, Index rows, Index columns, Index width, Words words, bool transposed = false) {
    const bool integers = words == Words::kIntegers, halves = words == Words::kHalves;
    const Index panel = 2 * width, padded = (columns + panel - 1) / panel * panel;
    const Index depth = integers ? (rows + 3) / 4 : halves ? (rows + 1) / 2 : rows;
    const auto weight = [&](Index k, Index column) {
      return k >= rows || column >= columns ? 0 : transposed ? value(seed, column, k) : value(seed, k, column);
    };
    panels.resize(depth * padded);
    units.resize(integers ? 2 * padded : 0);
    for (Index column = 0; column < padded; ++column) {
      for (Index k = 0; k < depth; ++k) {
        float* const word = &panels[(column / panel * depth + k) * panel + column % panel];
        *word = weight(k, column);
        if (halves) {
          const float pair[2] = {weight(2 * k, column), weight(2 * k + 1, column)};
          std::uint32_t bits[2];
          std::memcpy(bits, pair, 8);
          bits[0] = (bits[0] + 0x8000) >> 16 | (bits[1] + 0x8000) >> 16 << 16;
          std::memcpy(word, bits, 4);
        }
        if (!integers) continue;
        std::int8_t bytes[4];
        for (int n = 0; n < 4; ++n) units[padded + column] += bytes[n] = std::lround(200 * weight(4 * k + n, column));
        std::memcpy(word, bytes, 4);
        units[column] = 1.0f / 200;
      }
    }
    matrix = {words, depth, padded, panels.data(), integers ? units.data() : nullptr};
  }
};

// The last of S interleaved directions, which is the one that reaches the ends of the buffers.
static double recur(const Kernel& kernel, Cell cell, Index T, Index B, Index H, Index D, Words words) {
  const Index S = 1 + (T + B) % 2, G = (cell == Cell::kGru ? 3 : 4) * H;
  const Index rows = 3, N = T * B, d = S - 1, block = T % 3 ? T : T / 3, carries = T / block * B * H;
  std::vector<std::int32_t> ids(N);
  const auto resets = std::make_unique<bool[]>(N * S);
  for (Index i = 0; i < N; ++i) ids[i] = i % 5 - 1, resets[i * S + d] = i % 7 == 3;  // two ids are out of range
  const Floats h = dense(1, B * H), c = dense(2, B * H), table = dense(3, rows * G), inputs = dense(4, N * D);
  const Packed w_in(5, D, G, kernel.width, words), w(6, H, G, kernel.width, words);
  const Packed w_back(6, G, H, kernel.width, words, true);
  const Floats d_outputs = dense(7, N * S * H);
  Floats outputs(N * S * H), last_h(carries), last_c(carries), leeway(3 * carries);
  Floats slots(N * S * 4 * H), cells(N * S * H), d_table(rows * G), d_weights(H * 4 * H);
  Floats d_h = dense(8, B * H), d_c = dense(9, B * H);
  float *const own_slots = slots.data() + d * 4 * H, *const own_cells = cells.data() + d * H;
  const bool reverse = (T + B + D) % 2;
  const Sequence sequence{cell, T, B, S, H, rows, reverse, ids.data(), resets.get() + d, h.data(), c.data()};
  Forward forward{sequence, D, table.data(), inputs.data(), w_in.matrix, w.matrix, outputs.data() + d * H,
                  nullptr, nullptr, block, last_h.data(), last_c.data(), leeway.data(), 1e-5f, 7.0f};
  if (cell == Cell::kGru) forward.leeway = nullptr;
  kernel.forward(forward, 0, B);
  if (words == Words::kIntegers) return digest_of({&outputs, &last_h, &last_c});
  forward.slots = own_slots, forward.cells = own_cells, forward.leeway = nullptr;
  const Backward backward{sequence, w_back.matrix, d_outputs.data() + d * H, own_slots, own_cells, d_h.data(), d_c.data()};
  for (const auto& [begin, end] : {std::pair{Index{0}, B / 3}, std::pair{B / 3, B}}) {
    if (begin == end) continue;
    kernel.forward(forward, begin, end);
    kernel.backward(backward, begin, end, d_table.data());
  }
  const Outer outer{words == Words::kHalves, N, H, 4 * H, S * H, S * 4 * H, 4 * H, own_cells, own_slots, d_weights.data()};
  kernel.outer(outer, 0, 2 * H / kernel.width);
  return digest_of({&outputs, &last_h, &last_c, &slots, &cells, &d_table, &d_weights, &d_h, &d_c});
}

static double classify(const Kernel& kernel, Index N, Index D, Index C, Words words) {
  const Packed w(1, D, C, kernel.width, words);
  const Index padded = w.matrix.columns;
  const Floats states = dense(2, N * D), bias = dense(3, padded), weights = dense(4, N);
  std::vector<std::int32_t> targets(N);
  for (Index i = 0; i < N; ++i) targets[i] = i % (C + 2) - 1;
  Floats scores(N * C), losses(N), d_scores(N * C), product(D * padded), d_weights;
  kernel.linear({D, C, states.data(), w.matrix, bias.data(), scores.data()}, 0, N);
  kernel.cross_entropy({C, 0.1f, scores.data(), targets.data(), weights.data(), losses.data(), d_scores.data()}, 0, N);
  const Outer outer{words == Words::kHalves, N, D, C, D, C, padded, states.data(), d_scores.data(), product.data()};
  kernel.outer(outer, 0, padded / (2 * kernel.width));
  for (Index i = 0; i < D * C; ++i) d_weights.push_back(product[i / C * padded + i % C]);
  return digest_of({&scores, &losses, &d_scores, &d_weights});
}

int main() {
  struct Shape {
    Index T, B, H, D;
  };
  const Shape shapes[] = {{1, 1, 16, 0}, {2, 2, 144, 5}, {51, 1, 16, 5},  {51, 13, 16, 0},
                          {2, 13, 144, 0}, {3, 50, 16, 521}, {9, 3, 48, 131}};
  for (const Kernel& kernel : supported_kernels()) {
    std::printf("%s", kernel.name);
    for (Words words : {Words::kFloats, Words::kHalves, Words::kIntegers}) {
      double digest = 0;
      const bool lacks = (words == Words::kHalves && kernel.halves == Halves::kNone) ||
                         (words == Words::kIntegers && kernel.integers == Integers::kNone);
      // A thread's working memory only grows, so each case gets a new thread.
      const auto add = [&](auto work) {
        if (!lacks) std::thread([&] { digest += work(); }).join();
      };
      for (Cell cell : {Cell::kLstm, Cell::kGru})
        for (const Shape& s : shapes) add([&] { return recur(kernel, cell, s.T, s.B, s.H, s.D, words); });
      for (Index N : {1, 301})
        for (Index D : {3, 271})
          for (Index C : {1, 16, 71})
            if (words != Words::kIntegers) add([&] { return classify(kernel, N, D, C, words); });
      std::printf(" %.3f", digest);
    }
    std::printf("\n");
  }
}
