// The LSTM's two recurrences on a GPU. A block takes up to four lanes of one direction through the whole window, so
// blocks never wait for each other, and a window is one launch.
//
// A step has two phases. All threads multiply by the recurrent weights, and then one thread for each unit and lane
// applies the gates, with its cell state in a register. What a step needs from global memory is asked for before the
// product, so that the product hides the wait. Arrays are row-major, with gates in the order i, f, g, o.
#pragma once

#include "product.cuh"

namespace longrnn {

struct Sequence {
  int positions, lanes, directions;
  bool reverse;          // of the first direction; the second runs against it
  const bool* resets;    // [position, lane, direction]: zero the carry before this position
  const float* first_h;  // [direction, lane, hidden]
  const float* first_c;
};

struct Forward : Sequence {
  const std::int32_t* ids;  // [position, lane]: the row of `addends` for each. If null, each has its own.
  Index rows;
  const float* addends;        // [row, direction, gate, hidden]: what the input adds to the gates
  const Quad* weights;         // [direction, hidden, gate, hidden]
  float* outputs;              // [position, lane, direction, hidden]
  float* gates;                // [position, lane, direction, gate, hidden] after their nonlinearities; may be null
  float* cells;                // [position, lane, direction, hidden]; null if `gates` is
  int block;                   // divides `positions`, and equals it if `leeway` is null
  float* last_h;               // [direction, block, lane, hidden]: what leaves each block, in the order of positions
  float* last_c;
  float* leeway;               // [direction, block, 3, lane, hidden]: kept, below and above as in types.py; may be null
  float tolerance, saturated;  // what `leeway` is measured by
};

struct Backward : Sequence {
  const Quad* weights;     // transposed: [direction, gate, hidden, hidden]
  const float* d_outputs;  // [position, lane, direction, hidden]
  const float* d_last_h;   // [direction, lane, hidden]
  const float* d_last_c;
  float* gates;            // in: as saved; out: the cotangent of the gates before their nonlinearities
  float* cells;            // in: as saved; out: the h that each position started from
  float* d_first_h;
  float* d_first_c;
};

// The registers that each recurrence needs beside the product's, as ptxas reports them for sm_80 and sm_90.
template <int Lanes, bool Watching>
using ForwardProduct = Product<kHidden, Lanes, Watching ? 48 : 38>;
template <int Lanes>
using BackwardProduct = Product<kGates, Lanes, 38>;

// The unit and lane whose gates a thread applies.
template <int Lanes>
struct Cell {
  const Sequence& p;

  __device__ int unit() const { return threadIdx.x % kHidden; }
  __device__ int slot() const { return threadIdx.x / kHidden; }  // among the block's lanes
  __device__ int lane() const { return blockIdx.x * Lanes + slot(); }
  __device__ int direction() const { return blockIdx.y; }
  __device__ bool active() const { return slot() < Lanes && lane() < p.lanes; }
  __device__ bool idle() const { return slot() < Lanes && lane() >= p.lanes; }  // in the last block
  __device__ bool reversed() const { return p.reverse != (direction() == 1); }
  __device__ int position(int step) const { return reversed() ? p.positions - 1 - step : step; }

  // The index into arrays [position, lane, direction], and how far a step moves it.
  __device__ Index at(int step) const { return (Index{position(step)} * p.lanes + lane()) * p.directions + direction(); }
  __device__ int stride() const { return (reversed() ? -p.lanes : p.lanes) * p.directions; }
  // That index without its direction, of which there are one or two.
  __device__ Index input_at(Index at) const { return at >> (p.directions - 1); }
  // The index into arrays [group, lane, hidden].
  __device__ Index carry_at(Index group) const { return (group * p.lanes + lane()) * kHidden + unit(); }
};

// Accurate relatively, as tanhf is. An absolute error in a closing forget gate is multiplied by cell states of 1,000.
__device__ __forceinline__ float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// The range within which a block's first cell state could have been wrong without showing in an output.
struct Leeway {
  float kept = 1.0f, below = INFINITY, above = INFINITY;

  __device__ __forceinline__ void narrow(const Forward& p, float forget, float c, float slope) {
    kept *= forget;
    const float steepness = slope + 4.0f * p.tolerance;  // so the range stays within 1/4, over which the slope holds
    const float near = fmaxf(fabsf(c) - p.saturated, p.tolerance / steepness) / kept;
    below = c < -p.saturated ? below : fminf(below, near);
    above = c > p.saturated ? above : fminf(above, near);
  }
};

// With `Watching`, it saves nothing for a backward pass, and records the carries and the leeway of each block.
template <int Lanes, bool Watching>
__global__ void __launch_bounds__(kThreads, 1) forward(const Forward p, const int shared_tiles) {
  const ForwardProduct<Lanes, Watching> product(p.weights, shared_tiles);
  const Cell<Lanes> cell{p};
  float c = 0.0f;
  int id = 0;
  Index at = cell.at(0);
  Leeway leeway;
  if (cell.active()) {
    product.set_input(cell.slot(), cell.unit(), p.first_h[cell.carry_at(cell.direction())]);
    c = p.first_c[cell.carry_at(cell.direction())];
    if (p.ids) id = p.ids[cell.input_at(at)];
  }
  if (cell.idle()) product.set_input(cell.slot(), cell.unit(), 0.0f);

  for (int step = 0, block_end = p.block - 1; step < p.positions; ++step, at += cell.stride()) {
    float gates[4] = {};
    bool reset = false;
    if (cell.active()) {
      // Ids are clamped, as in JAX, so that a bad one reads no stray memory.
      const Index row = !p.ids ? cell.input_at(at) : id < 0 ? 0 : id < p.rows ? id : p.rows - 1;
      const float* const addends = p.addends + (row * p.directions + cell.direction()) * kGates + cell.unit();
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) gates[gate] = addends[gate * kHidden];
      reset = p.resets[at];
      if (p.ids && step + 1 < p.positions) id = p.ids[cell.input_at(at + cell.stride())];
    }
    product.multiply();
    if (!cell.active()) continue;

    // A reset is a select, since a product with zero would let a NaN cross into the next document.
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      const float recurrent = product.output(cell.slot(), gate * kHidden + cell.unit());
      const float total = gates[gate] + (reset ? 0.0f : recurrent);
      gates[gate] = gate == 2 ? tanhf(total) : sigmoid(total);
    }
    c = gates[1] * (reset ? 0.0f : c) + gates[0] * gates[2];
    const float squashed = tanhf(c);
    const float h = gates[3] * squashed;
    product.set_input(cell.slot(), cell.unit(), h);

    p.outputs[at * kHidden + cell.unit()] = h;
    if constexpr (Watching) {
      leeway.narrow(p, reset ? 0.0f : gates[1], c, gates[3] - h * squashed);
      if (step != block_end) continue;
      const Index block = Index{cell.direction()} * (p.positions / p.block) + cell.position(step) / p.block;
      p.last_h[cell.carry_at(block)] = h;
      p.last_c[cell.carry_at(block)] = c;
      p.leeway[cell.carry_at(3 * block)] = leeway.kept;
      p.leeway[cell.carry_at(3 * block + 1)] = leeway.below;
      p.leeway[cell.carry_at(3 * block + 2)] = leeway.above;
      leeway = Leeway{};
      block_end += p.block;
    } else if (p.gates) {
      p.cells[at * kHidden + cell.unit()] = c;
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) p.gates[at * kGates + gate * kHidden + cell.unit()] = gates[gate];
    }
  }

  if (Watching || !cell.active()) return;
  p.last_h[cell.carry_at(cell.direction())] = p.outputs[(at - cell.stride()) * kHidden + cell.unit()];
  p.last_c[cell.carry_at(cell.direction())] = c;
}

// What the backward recurrence reads of one position.
struct Saved {
  float i, f, g, o, old_c, d_output;
  bool reset;
};

template <int Lanes>
__device__ __forceinline__ Saved load_saved(const Backward& p, const Cell<Lanes>& cell, int step, Index at) {
  const float* const gates = p.gates + at * kGates + cell.unit();
  const float* const old_c =
      step ? p.cells + (at - cell.stride()) * kHidden + cell.unit() : p.first_c + cell.carry_at(cell.direction());
  return {gates[0], gates[kHidden], gates[2 * kHidden], gates[3 * kHidden],
          *old_c,   p.d_outputs[at * kHidden + cell.unit()], p.resets[at]};
}

template <int Lanes>
__global__ void __launch_bounds__(kThreads, 1) backward(const Backward p, const int shared_tiles) {
  const BackwardProduct<Lanes> product(p.weights, shared_tiles);
  const Cell<Lanes> cell{p};
  float d_h = 0.0f, d_c = 0.0f, c = 0.0f;
  bool reset = false;  // of the position that was handled last
  Saved saved{};
  Index at = cell.at(p.positions - 1);
  if (cell.active()) {
    d_h = p.d_last_h[cell.carry_at(cell.direction())];
    d_c = p.d_last_c[cell.carry_at(cell.direction())];
    c = p.cells[at * kHidden + cell.unit()];
    saved = load_saved(p, cell, p.positions - 1, at);
  }
  for (int gate = 0; cell.idle() && gate < 4; ++gate)
    product.set_input(cell.slot(), gate * kHidden + cell.unit(), 0.0f);

  for (int step = p.positions - 1; step >= 0; --step, at -= cell.stride()) {
    if (cell.active()) {
      const auto [i, f, g, o, old_c, d_output, resets_here] = saved;
      const float squashed = tanhf(c);
      d_h += d_output;
      d_c += d_h * o * ((1.0f - squashed) * (1.0f + squashed));
      const float d_gates[4] = {d_c * g * (i * (1.0f - i)), d_c * (resets_here ? 0.0f : old_c) * (f * (1.0f - f)),
                                d_c * i * ((1.0f - g) * (1.0f + g)), d_h * squashed * (o * (1.0f - o))};
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) {
        product.set_input(cell.slot(), gate * kHidden + cell.unit(), d_gates[gate]);
        p.gates[at * kGates + gate * kHidden + cell.unit()] = d_gates[gate];
      }
      // The next position's cell state has been used for the last time, so its place can take the h it started from.
      if (step + 1 < p.positions) p.cells[(at + cell.stride()) * kHidden + cell.unit()] = reset ? 0.0f : o * squashed;
      reset = resets_here;
      d_c = reset ? 0.0f : d_c * f;
      c = old_c;
      if (step) saved = load_saved(p, cell, step - 1, at - cell.stride());
    }
    product.multiply();
    if (cell.active()) d_h = reset ? 0.0f : product.output(cell.slot(), cell.unit());
  }

  if (!cell.active()) return;
  const Index carry = cell.carry_at(cell.direction());
  p.cells[(at + cell.stride()) * kHidden + cell.unit()] = reset ? 0.0f : p.first_h[carry];
  p.d_first_h[carry] = d_h;
  p.d_first_c[carry] = d_c;
}

}  // namespace longrnn
