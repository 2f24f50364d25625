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

struct BackwardLayout {
  using Matrix = Product<kBlocks * kUnits, kGates * kUnits, !kSplit, (kBlocks > 1)>;
  static constexpr int kParts = kBlocks * Matrix::kParts;
  static constexpr int kSumStride = kParts * kPairs + 2;  // between lanes, free of bank conflicts
  using Box = Mailbox<float2, kSumStride, kParts * kPairs, false>;
  static constexpr int kOwnLaneBytes = Matrix::kInputStride * sizeof(Operands) + sizeof(Scale) + kGates * kUnits * 4;
};

// The cotangent of a pair's carry, and what else it keeps from step to step.
struct BackwardPair {
  State x, y;
  Saved saved_x, saved_y;
  Pulled pulled_x, pulled_y;
  float2 d_output;
  bool reset;              // of the step that was read
  bool was_reset = false;  // of the step that was last taken back
  bool later_was_reset;    // of the one that follows that in the forward order

  // `at` is the pair's index into [position, lane, direction].
  __device__ __forceinline__ void read(const Backward& p, const Share& share, Pair pair, Index at, int step) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      const float2 values = pair.read(p.gates, at * 4 + gate);
      saved_x.gates[gate] = values.x;
      saved_y.gates[gate] = values.y;
    }
    const float2 old = pair.read(p.cells, at);
    saved_x.old = old.x;
    saved_y.old = old.y;
    d_output = pair.read(p.d_outputs, at);
    reset = p.resets[at];
    if (step < kAhead) return;
    const Index ahead = at - kAhead * share.stride;
    pair.fetch(p.gates, ahead * 4 + pair.quarter());
    if (pair.quarter() < 2) pair.fetch(pair.quarter() ? p.cells : p.d_outputs, ahead);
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

  // `d_bias[gate * kPairs]` are the pair's sums so far.
  __device__ __forceinline__ void write(const Backward& p, const Share& share, Pair pair, Index at, int step,
                                        float2* d_bias) const {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      pair.write(p.d_gates, at * kGates + gate, {pulled_x.input[gate], pulled_y.input[gate]});
      if (kOfGru) pair.write(p.d_recurrent, at * kGates + gate, {pulled_x.recurrent[gate], pulled_y.recurrent[gate]});
      d_bias[gate * kPairs].x += pulled_x.input[gate];
      d_bias[gate * kPairs].y += pulled_y.input[gate];
    }
    // What was saved in the next position's place has been used, so that can take the h which the position started from.
    if (step + 1 < p.positions)
      pair.write(p.cells, at + share.stride, later_was_reset ? float2{} : float2{pulled_x.h, pulled_y.h});
  }

  // `sums` are the lane's, from all the blocks' products.
  __device__ __forceinline__ void add_recurrent(Pair pair, const float2* sums) {
    const float2 sum = summed<BackwardLayout::kParts, kPairs>(sums + pair.own());
    x.h += sum.x;
    y.h += sum.y;
    if (was_reset) x = y = State{};
  }
};

__global__ void __launch_bounds__(kThreads, 1) backward(const Backward p, const Groups groups) {
  using Matrix = BackwardLayout::Matrix;
  const Share share(p, groups);
  char* const shared = reinterpret_cast<char*>(shared_memory);
  Operands* const inputs = reinterpret_cast<Operands*>(shared + Matrix::kSharedBytes);
  Scale* const scales = reinterpret_cast<Scale*>(inputs + share.lanes * Matrix::kInputStride);
  float2* const totals = reinterpret_cast<float2*>(scales + share.lanes);  // [lane, gate, pair]
  BackwardLayout::Box box(reinterpret_cast<char*>(totals + share.lanes * kGates * kPairs), groups, share.lanes);
  const Matrix matrix(shared, [&](int row, int depth) {
    return weight(p, share, row, depth / kUnits, blockIdx.x * kUnits + depth % kUnits);
  });

  BackwardPair pairs[kTurns];
  Index at = share.at(p, p.positions - 1);
  const auto own_at = [&](Pair pair) { return at + pair.lane() * p.directions; };
  const auto d_bias = [&](Pair pair) { return totals + pair.lane() * kGates * kPairs + pair.own(); };
  const auto carry_row = [&](Pair pair) { return Index{share.direction} * p.lanes + share.first_lane + pair.lane(); };
  for_pairs(share, [&](Pair pair) {
    const float2 h = pair.read(p.d_last_h, carry_row(pair)), c = pair.read(p.d_last_c, carry_row(pair));
    pairs[pair.turn].x = {h.x, c.x};
    pairs[pair.turn].y = {h.y, c.y};
    pairs[pair.turn].read(p, share, pair, own_at(pair), p.positions - 1);
    for (int gate = 0; gate < kGates; ++gate) d_bias(pair)[gate * kPairs] = float2{};
  });

  for (int step = p.positions - 1; step >= 0; --step, at -= share.stride) {
    for_pairs(share, [&](Pair pair) { pairs[pair.turn].retreat(); });
    if constexpr (kSplit) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const Pair pair{turn};
        const float peak = Scale::peak_of_eight(pair.lane() < share.lanes ? pairs[turn].peak() : 0.0f);
        if (pair.lane() < share.lanes && pair.own() % 8 == 0) scales[pair.lane()].peaks[pair.own() / 8] = peak;
      }
      __syncthreads();
    }
    for_pairs(share, [&](Pair pair) {
      const float factor = kSplit ? scales[pair.lane()].factor(pair) : 1.0f;
      pairs[pair.turn].set_inputs(pair, inputs + pair.lane() * Matrix::kInputStride, factor);
    });
    __syncthreads();
    for_pairs(share, [&](Pair pair) {
      pairs[pair.turn].write(p, share, pair, own_at(pair), step, d_bias(pair));
      if (step) pairs[pair.turn].read(p, share, pair, own_at(pair) - share.stride, step - 1);
    });
    matrix.multiply(inputs, share.lanes, [&](int lane, int part, int row, float2 values) {
      const float factor = kSplit ? scales[lane].inverse : 1.0f;
      const int index = (blockIdx.x * Matrix::kParts + part) * kPairs + row % kUnits / 2;
      box.send(row / kUnits, lane, index, {factor * values.x, factor * values.y});
    });
    box.post();
    const float2* const sums = box.receive();
    for_pairs(share, [&](Pair pair) { pairs[pair.turn].add_recurrent(pair, sums + pair.lane() * BackwardLayout::kSumStride); });
  }

  for_pairs(share, [&](Pair pair) {
    const BackwardPair& own = pairs[pair.turn];
    pair.write(p.cells, own_at(pair) + share.stride, own.was_reset ? float2{} : pair.read(p.first_h, carry_row(pair)));
    pair.write(p.d_first_h, carry_row(pair), {own.x.h, own.y.h});
    pair.write(p.d_first_c, carry_row(pair), {own.x.c, own.y.c});
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      pair.write(p.d_bias, carry_row(pair) * kGates + gate, d_bias(pair)[gate * kPairs]);
  });
  box.close();
}

}  // namespace longrnn
