// The backward recurrence of a whole window, as one launch.
//
// In each step a block finds the cotangents of its own units' gates, and multiplies them by the weights into those
// units. That gives its part of every unit's cotangent, which it sends to the block that owns the unit. So a quarter as
// many numbers travel as if the gates' cotangents were sent to all.
#pragma once

#include "cells.cuh"
#include "mailbox.cuh"
#include "problem.cuh"
#include "product.cuh"

namespace longrnn {

// Cotangents may be of any size. Two halves of bfloat16 would have the range, but only 16 bits. So split operands are
// float16, and a lane's are first scaled by the power of two that brings the block's largest near the top of that.
struct alignas(16) Scale {
  float peaks[kPairs / 8];  // of each 8 neighbouring threads
  float inverse;

  // All threads of the warp must call this.
  __device__ __forceinline__ static float peak_of_eight(float peak) {
#pragma unroll
    for (int other = 1; other < 8; other *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, other));
    return peak;
  }

  __device__ __forceinline__ float factor(Pair pair) {
    float peak = 0x1p-112f;
#pragma unroll
    for (const float each : peaks) peak = fmaxf(peak, each);
    const unsigned exponent = __float_as_uint(peak) >> 23;
    if (pair.own() == 0) inverse = __uint_as_float((exponent - 14) << 23);
    return __uint_as_float((268 - exponent) << 23);
  }
};

// Two rows' sums over one block, in bfloat16. That errs no more than the operands do, and halves a large layer's time.
struct RoundedPart {
  unsigned word;

  __device__ explicit RoundedPart(float2 sums) : word(packed<true>(sums)) {}
  __device__ operator float2() const { return unpacked<true>(word); }
};

using Part = std::conditional_t<kExchange == kThroughCache && !kSplit, RoundedPart, float2>;

struct BackwardLayout {
  using Matrix = Product<kBlocks * kUnits, kGates * kUnits, !kSplit, (kBlocks > 1)>;
  static constexpr int kParts = kBlocks * Matrix::kParts;
  static constexpr int kSumStride = kParts * kPairs + 16 / sizeof(Part);  // between lanes, free of bank conflicts
  using Box = Mailbox<Part, kSumStride, kParts * kPairs, false>;
  static constexpr int kOwnLaneBytes = Matrix::kInputStride * sizeof(Operands) + sizeof(Scale) + kGates * kUnits * 4;
};

// The cotangent of a pair's carry, and what else it keeps from step to step.
struct BackwardPair {
  Index at;  // into [position, lane, direction], of the step that was read
  State x, y;
  Saved saved_x, saved_y;
  Pulled pulled_x, pulled_y;
  float2 d_output;
  bool reset;              // of the step that was read
  bool was_reset = false;  // of the step that was last taken back
  bool later_was_reset;    // of the one that follows that in the forward order

  // `d_bias[gate * kPairs]` are the pair's sums, here and below.
  __device__ __forceinline__ void begin(const Backward& p, const Share& share, Pair pair, float2* d_bias) {
    at = share.at(p, p.positions - 1, pair.lane());
    const Index row = carry_row(p, at);
    const float2 h = pair.read(pair.in(p.d_last_h, row)), c = pair.read(pair.in(p.d_last_c, row));
    x = {h.x, c.x};
    y = {h.y, c.y};
    for (int gate = 0; gate < kGates; ++gate) d_bias[gate * kPairs] = float2{};
    read(p, share, pair, p.positions - 1);
  }

  __device__ __forceinline__ void read(const Backward& p, const Share& share, Pair pair, int step) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      const float2 values = pair.read(pair.in<4>(p.gates, at, gate));
      saved_x.gates[gate] = values.x;
      saved_y.gates[gate] = values.y;
    }
    const float2 old = pair.read(pair.in(p.cells, at));
    saved_x.old = old.x;
    saved_y.old = old.y;
    d_output = pair.read(pair.in(p.d_outputs, at));
    reset = p.resets[at];
    const Index ahead = at - min(step, kAhead) * share.stride;
    pair.fetch(pair.in<4>(p.gates, ahead, pair.quarter()));
    pair.fetch(pair.in(pair.quarter() % 2 ? p.cells : p.d_outputs, ahead));
  }

  __device__ __forceinline__ void retreat() {
    x.h += d_output.x;
    y.h += d_output.y;
    Cell::retreat(x, saved_x, pulled_x);
    Cell::retreat(y, saved_y, pulled_y);
    later_was_reset = was_reset;
    was_reset = reset;
  }

  __device__ __forceinline__ float peak() const {
    float peak = 0.0f;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      peak = fmaxf(peak, fmaxf(fabsf(pulled_x.recurrent[gate]), fabsf(pulled_y.recurrent[gate])));
    return peak;
  }

  // `inputs` are the lane's, for the product.
  __device__ __forceinline__ void set_inputs(Pair pair, Operands* inputs, float factor) const {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const float2 values{factor * pulled_x.recurrent[gate], factor * pulled_y.recurrent[gate]};
      inputs[gate * kPairs + pair.own()] = BackwardLayout::Matrix::operands(values);
    }
  }

  __device__ __forceinline__ void write(const Backward& p, const Share& share, Pair pair, int step, float2* d_bias) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      pair.write(pair.in<kGates>(p.d_gates, at, gate), {pulled_x.input[gate], pulled_y.input[gate]});
      if (kOfGru)
        pair.write(pair.in<kGates>(p.d_recurrent, at, gate), {pulled_x.recurrent[gate], pulled_y.recurrent[gate]});
      d_bias[gate * kPairs].x += pulled_x.input[gate];
      d_bias[gate * kPairs].y += pulled_y.input[gate];
    }
    // What was saved in the next position's place has been used, so that can take the h which it started from.
    if (step + 1 < p.positions)
      pair.write(pair.in(p.cells, at + share.stride), later_was_reset ? float2{} : float2{pulled_x.h, pulled_y.h});
  }

  // `sums` are the lane's, from all the blocks' products.
  __device__ __forceinline__ void add_recurrent(Pair pair, const Part* sums) {
    const float2 sum = summed<BackwardLayout::kParts, kPairs>(sums + pair.own());
    x.h += sum.x;
    y.h += sum.y;
    if (was_reset) x = y = State{};
  }

  __device__ __forceinline__ void end(const Backward& p, Pair pair, const float2* d_bias) const {
    const Index row = carry_row(p, at);
    pair.write(pair.in(p.cells, at), was_reset ? float2{} : pair.read(pair.in(p.first_h, row)));
    pair.write(pair.in(p.d_first_h, row), {x.h, y.h});
    pair.write(pair.in(p.d_first_c, row), {x.c, y.c});
    for (int gate = 0; gate < kGates; ++gate) pair.write(pair.in<kGates>(p.d_bias, row, gate), d_bias[gate * kPairs]);
  }
};

// Note the largest cotangents of each lane. All threads of the block must call this.
__device__ __forceinline__ void find_peaks(const Share& share, const BackwardPair (&pairs)[kTurns], Scale* scales) {
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const Pair pair{turn};
    const bool active = pair.lane() < share.lanes;
    const float peak = Scale::peak_of_eight(active ? pairs[turn].peak() : 0.0f);
    if (active && pair.own() % 8 == 0) scales[pair.lane()].peaks[pair.own() / 8] = peak;
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads, 1) backward(const Backward p, const Groups groups) {
  using Matrix = BackwardLayout::Matrix;
  const Share share(p, groups);
  char* const shared = reinterpret_cast<char*>(shared_memory);
  Operands* const inputs = reinterpret_cast<Operands*>(shared + Matrix::kSharedBytes);
  Scale* const scales = reinterpret_cast<Scale*>(inputs + share.lanes * Matrix::kInputStride);
  float2* const totals = reinterpret_cast<float2*>(scales + share.lanes);  // [lane, gate, pair]
  BackwardLayout::Box box(reinterpret_cast<char*>(totals + share.lanes * kGates * kPairs), groups, share.lanes);
  const Matrix matrix(shared, [&](unsigned row, unsigned depth) {
    return weight(p, share, row, depth / kUnits, block_number() * kUnits + depth % kUnits);
  });
  const auto d_bias = [&](Pair pair) { return totals + pair.lane() * kGates * kPairs + pair.own(); };

  BackwardPair pairs[kTurns];
  for_pairs(share, pairs, [&](Pair pair, BackwardPair& own) { own.begin(p, share, pair, d_bias(pair)); });
  for (int step = p.positions - 1; step >= 0; --step) {
    for_pairs(share, pairs, [&](Pair, BackwardPair& own) { own.retreat(); });
    if constexpr (kSplit) find_peaks(share, pairs, scales);
    for_pairs(share, pairs, [&](Pair pair, BackwardPair& own) {
      const float factor = kSplit ? scales[pair.lane()].factor(pair) : 1.0f;
      own.set_inputs(pair, inputs + pair.lane() * Matrix::kInputStride, factor);
    });
    __syncthreads();
    for_pairs(share, pairs, [&](Pair pair, BackwardPair& own) {
      own.write(p, share, pair, step, d_bias(pair));
      if (!step) return;
      own.at -= share.stride;
      own.read(p, share, pair, step - 1);
    });
    matrix.multiply(inputs, share.lanes, [&](int lane, unsigned part, unsigned pair, float2 values) {
      const float factor = kSplit ? scales[lane].inverse : 1.0f;
      const int owner = kBlocks > 1 ? pair / kPairs : 0;
      const int index = (block_number() * Matrix::kParts + part - owner) * kPairs + pair;
      box.send(owner, lane, index, Part(float2{factor * values.x, factor * values.y}));
    });
    box.post();
    const Part* const sums = box.receive();
    for_pairs(share, pairs, [&](Pair pair, BackwardPair& own) {
      own.add_recurrent(pair, sums + pair.lane() * BackwardLayout::kSumStride);
    });
  }
  for_pairs(share, pairs, [&](Pair pair, BackwardPair& own) { own.end(p, pair, d_bias(pair)); });
  box.close();
}

}  // namespace longrnn
