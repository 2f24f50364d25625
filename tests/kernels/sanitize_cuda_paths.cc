// Runs every CUDA kernel for paths under the emulator, for a sanitizer to watch. Prints the sum of all marginals.
#include <cstdio>
#include <numeric>

#include "cuda_launch.cuh"
#include "tables.h"

using namespace longrnn;
using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

int main() {
  const auto seats = table<Seat>("seats"), back_seats = table<Seat>("back_seats");
  const auto permitted = table<std::uint8_t>("permitted");
  const auto by_kind = table<NumberedArc>("arcs");
  const auto edges = table<int32_t>("edges"), leaves = table<int32_t>("leaves"), marks = table<int32_t>("marks");
  const auto class_edges = table<int32_t>("class_edges"), arcs_by_class = table<int32_t>("arcs_by_class");
  const auto first = table<float>("first"), last = table<float>("last"), scores = table<float>("scores");
  const int size = marks.size(), blocks = 2, length = size / blocks;
  const int states = first.size(), arcs = leaves.size(), classes = scores.size() / size;
  const auto check = [](cudaError_t error) { error ? std::abort() : void(); };

  std::vector<double> matrices(blocks * states * states);
  Floats entering(states), enterings((blocks + 1) * states), endings((blocks + 1) * states * states);
  const Blocks spread{blocks,
                      length,
                      classes,
                      states,
                      arcs,
                      0,
                      0,
                      {edges.data(), by_kind.data()},
                      marks.data(),
                      scores.data(),
                      first.data(),
                      last.data(),
                      entering.data(),
                      matrices.data(),
                      enterings.data(),
                      endings.data()};
  check(launch_spread(spread, false, nullptr));

  Floats total(blocks), leaving(blocks * states), record(size * (arcs + states));
  std::vector<int16_t> pointers(size * states);
  const Ints gold(size, -1);
  Lanes lanes{length, blocks, 1, classes, states, arcs, 1, length, seats.data(), marks.data()};
  const Forward forward{lanes,          permitted.data(), gold.data(),      scores.data(),
                        first.data(),   last.data(),      enterings.data(), total.data(),
                        leaving.data(), record.data(),    pointers.data()};
  check(launch_sum_forward(forward, seats.size(), nullptr));

  const Floats d_total(blocks, 1), d_leaving(blocks * states);
  Floats marginals(size * classes), d_entering(blocks * states);
  lanes.seats = back_seats.data();
  const Backward backward{
      lanes,         leaving.data(),   d_total.data(),   d_leaving.data(), class_edges.data(), arcs_by_class.data(),
      record.data(), marginals.data(), d_entering.data()};
  check(launch_sum_backward(backward, back_seats.size(), nullptr));

  Ints origins(blocks * states), crossings((blocks + 1) * states), ends(blocks), path(size), codes(arcs), counts(1),
      count(1);
  const std::vector<uint32_t> weights(size, 1);
  std::vector<Run> runs(size);
  check(launch_spread(spread, true, nullptr));
  check(launch_best_forward(forward, seats.size(), leaves.data(), origins.data(), crossings.data(), nullptr));
  check(launch_trace({blocks, length, states, leaves.data(), pointers.data()}, ends.data(), path.data(), nullptr));
  const Path found{size, codes.data(), path.data(), weights.data(), marks.data()};
  check(launch_runs(found, counts.data(), runs.data(), count.data(), nullptr));
  std::printf("%g\n", std::accumulate(marginals.begin(), marginals.end(), 0.0));
}
