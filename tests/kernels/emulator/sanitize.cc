// Runs the CUDA recurrences under the emulator, on arrays of exactly the right size, for a sanitizer to watch.
#include <cstdio>
#include <memory>

#include "launch.cuh"

using namespace longrnn;

static std::vector<float> filled(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = float(int(i * 7919 % 201) - 100) / 1000;
  return values;
}

// Gives a sum of all results, which is NaN if any came from shared memory that was not written.
static double run(int positions, int lanes, int directions, bool by_id) {
  const int steps = positions * lanes * directions, carry = directions * lanes * kHidden, block = 2;
  const int rows = by_id ? 3 : positions * lanes, blocks = positions / block;
  const auto resets = std::make_unique<bool[]>(steps);
  for (int i = 0; i < steps; ++i) resets[i] = i % 5 == 3;
  std::vector<std::int32_t> ids(positions * lanes);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = int(i % 5) - 1;  // some are out of range
  const auto weights = filled(directions * kHidden * kGates), addends = filled(rows * directions * kGates);
  const auto first = filled(carry), d_outputs = filled(steps * kHidden);
  auto outputs = filled(steps * kHidden), gates = filled(steps * kGates), cells = filled(steps * kHidden);
  auto h = filled(carry), c = filled(carry);
  auto block_h = filled(blocks * carry), block_c = filled(blocks * carry), leeway = filled(3 * blocks * carry);

  const Sequence sequence{positions, lanes, directions, !by_id, resets.get(), first.data(), first.data()};
  const auto* quads = reinterpret_cast<const Quad*>(weights.data());
  const std::int32_t* chosen = by_id ? ids.data() : nullptr;
  const Forward watching{sequence, chosen, rows,           addends.data(), quads,         outputs.data(), nullptr,
                         nullptr,  block,  block_h.data(), block_c.data(), leeway.data(), 1e-5f,          7};
  const Forward saving{sequence,     chosen,    rows,     addends.data(), quads,   outputs.data(), gates.data(),
                       cells.data(), positions, h.data(), c.data(),       nullptr, 1e-5f,          7};
  const Backward backward{sequence, quads, d_outputs.data(), first.data(), first.data(),
                          gates.data(), cells.data(), h.data(), c.data()};
  if (launch(watching, nullptr) || launch(saving, nullptr) || launch(backward, nullptr)) std::abort();

  double sum = 0;
  for (const auto* results : {&outputs, &gates, &cells, &h, &c, &block_h, &block_c})
    for (const float value : *results) sum += value;
  return sum;
}

// Each argument is a number of lanes.
int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) std::printf("%g\n", run(4, std::atoi(arguments[i]), 1 + i % 2, i % 3 != 2));
}
