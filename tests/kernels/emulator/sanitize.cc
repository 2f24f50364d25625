// Runs the CUDA recurrences under the emulator, on arrays of exactly the right size, for a sanitizer to watch.
#include <cstdio>
#include <memory>

#include "instructions.h"
#include "launch.cuh"

using namespace longrnn;

static std::vector<float> filled(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = float(int(i * 7919 % 201) - 100) / 1000;
  return values;
}

// Gives a sum of all results, which is NaN if any came from shared memory that was not written.
static double run(int positions, int lanes, int directions, bool by_id, std::size_t scratch_bytes) {
  const int steps = positions * lanes * directions, carry = directions * lanes * kHidden, block = 3;
  const int rows = by_id ? 3 : positions * lanes, blocks = positions / block, width = kGates * kHidden;
  const auto resets = std::make_unique<bool[]>(steps);
  for (int i = 0; i < steps; ++i) resets[i] = i % 5 == 3;
  std::vector<std::int32_t> ids(positions * lanes);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = int(i % 5) - 1;  // some are out of range
  const auto weights = filled(directions * kHidden * width), addends = filled(rows * directions * width);
  const auto first = filled(carry), d_outputs = filled(steps * kHidden);
  auto outputs = filled(steps * kHidden), gates = filled(steps * 4 * kHidden), cells = filled(steps * kHidden);
  auto d_gates = filled(steps * width), d_recurrent = filled(kOfGru * steps * width), d_bias = filled(kGates * carry);
  auto h = filled(carry), c = filled(carry);
  auto block_h = filled(blocks * carry), block_c = filled(blocks * carry), leeway = filled(3 * blocks * carry);
  std::vector<char> bytes(scratch_bytes);
  const Scratch scratch{bytes.data(), bytes.size()};

  const Sequence sequence{positions, lanes, directions, !by_id, resets.get(), weights.data(), first.data()};
  const Forward saving{sequence, first.data(), by_id ? ids.data() : nullptr, Index(rows), addends.data(), outputs.data(),
                       gates.data(), cells.data(), block, block_h.data(), block_c.data(), leeway.data(), 1e-5f, 7};
  const Backward backward{sequence, d_outputs.data(), first.data(), first.data(), gates.data(), cells.data(),
                          d_gates.data(), d_recurrent.data(), d_bias.data(), h.data(), c.data()};
  Forward watching = saving;
  watching.gates = watching.cells = nullptr;
  if (launch(by_id ? saving : watching, scratch, nullptr) || launch(backward, scratch, nullptr)) std::abort();

  double sum = 0;
  for (const auto* results : {&outputs, &d_gates, &d_recurrent, &d_bias, &cells, &h, &c, &block_h, &block_c})
    for (const float value : *results) sum += value;
  return sum;
}

// The arguments are the lanes, and the bytes of scratch for two directions.
int main(int, char** arguments) {
  for (const int directions : {1, 2})
    std::printf("%g\n", run(6, std::atoi(arguments[1]), directions, directions == 1, std::atoi(arguments[2])));
}
