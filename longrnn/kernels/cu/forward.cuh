// The forward recurrence of a whole window, as one launch.
//
// In each step a block receives the whole of h, multiplies it for its own units' gates, applies those, and sends its
// part of the new h to the group. The carries stay in registers.
#pragma once

#include "cells.cuh"
#include "mailbox.cuh"
#include "problem.cuh"
#include "product.cuh"

namespace longrnn {

// A pair's, in shared memory, since the registers are full.
struct alignas(8) Leeways {
  Leeway x, y;
};

struct ForwardLayout {
  static constexpr int kRows = kGates * kUnits;
  using Matrix = Product<kRows, kBlocks * kUnits, false, false>;
  using Box = Mailbox<Operands, Matrix::kInputStride, kBlocks * kPairs, true>;
  static constexpr int kSumStride = Matrix::kParts * kRows / 2 + 2;  // between lanes, free of bank conflicts
  static constexpr int kOwnLaneBytes = kSumStride * sizeof(float2) + kPairs * sizeof(Leeways);
};

// What a pair reads for a step.
struct Arrival {
  float2 addends[kGates];
  bool reset;
  int next_id;

  // `at` is the pair's index into [position, lane, direction]. `left` counts the steps that follow.
  __device__ __forceinline__ void read(const Forward& p, const Share& share, Pair pair, Index at, int left) {
    Index row = at;
    if (p.ids) {
      // Ids are clamped, as in JAX, so that a bad one reads no stray memory.
      row = (next_id < 0 ? 0 : next_id < p.rows ? next_id : p.rows - 1) * p.directions + share.direction;
      if (left) read_id(p, at + share.stride);
    } else if (left >= kAhead && pair.quarter() < kGates) {
      pair.fetch(p.addends, (at + kAhead * share.stride) * kGates + pair.quarter());
    }
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) addends[gate] = pair.read(p.addends, row * kGates + gate);
    reset = p.resets[at];
  }

  __device__ __forceinline__ void read_id(const Forward& p, Index at) { next_id = p.ids[at >> (p.directions - 1)]; }
};

// A pair's carry, and what else it keeps from step to step.
struct ForwardPair {
  State x, y;
  Saved saved_x, saved_y;
  Arrival arrival;

  // `sums` are the lane's, from the product.
  __device__ __forceinline__ void advance(Pair pair, const float2* sums) {
    float input_x[4], input_y[4], recurrent_x[4], recurrent_y[4];
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const float2 sum = summed<ForwardLayout::Matrix::kParts, kGates * kPairs>(sums + gate * kPairs + pair.own());
      // A reset is a select, since a product with zero would let a NaN cross into the next document.
      recurrent_x[gate] = arrival.reset ? 0.0f : sum.x;
      recurrent_y[gate] = arrival.reset ? 0.0f : sum.y;
      input_x[gate] = arrival.addends[gate].x;
      input_y[gate] = arrival.addends[gate].y;
    }
    if (arrival.reset) x = y = State{};
    saved_x = Cell::advance(x, input_x, recurrent_x);
    saved_y = Cell::advance(y, input_y, recurrent_y);
  }

  __device__ __forceinline__ void write(const Forward& p, Pair pair, Index at, Leeways& leeways) const {
    pair.write(p.outputs, at, {x.h, y.h});
    if (p.gates) {
      pair.write(p.cells, at, {saved_x.old, saved_y.old});
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) pair.write(p.gates, at * 4 + gate, {saved_x.gates[gate], saved_y.gates[gate]});
    }
    if (!kOfGru && p.leeway) {
      leeways.x.narrow(x, saved_x, arrival.reset, p.tolerance, p.saturated);
      leeways.y.narrow(y, saved_y, arrival.reset, p.tolerance, p.saturated);
    }
  }

  // `block` counts over both directions, and `lane` over the whole call.
  __device__ __forceinline__ void end_block(const Forward& p, Pair pair, Index block, int lane, Leeways& leeways) const {
    pair.write(p.last_h, block * p.lanes + lane, {x.h, y.h});
    pair.write(p.last_c, block * p.lanes + lane, {x.c, y.c});
    if (kOfGru || !p.leeway) return;
    pair.write(p.leeway, 3 * block * p.lanes + lane, {leeways.x.kept, leeways.y.kept});
    pair.write(p.leeway, (3 * block + 1) * p.lanes + lane, {leeways.x.below, leeways.y.below});
    pair.write(p.leeway, (3 * block + 2) * p.lanes + lane, {leeways.x.above, leeways.y.above});
    leeways = Leeways{};
  }
};

__global__ void __launch_bounds__(kThreads, 1) forward(const Forward p, const Groups groups) {
  using Matrix = ForwardLayout::Matrix;
  constexpr int kSumStride = ForwardLayout::kSumStride;
  const Share share(p, groups);
  char* const shared = reinterpret_cast<char*>(shared_memory);
  float2* const sums = reinterpret_cast<float2*>(shared + Matrix::kSharedBytes);
  Leeways* const leeways = reinterpret_cast<Leeways*>(sums + share.lanes * kSumStride);
  ForwardLayout::Box box(reinterpret_cast<char*>(leeways + share.lanes * kPairs), groups, share.lanes);
  const Matrix matrix(shared, [&](int row, int depth) {
    return weight(p, share, depth, row / kUnits, blockIdx.x * kUnits + row % kUnits);
  });

  ForwardPair pairs[kTurns];
  Index at = share.at(p, 0);
  const auto own_at = [&](Pair pair) { return at + pair.lane() * p.directions; };
  const auto send = [&](Pair pair) {
    const float2 h{pairs[pair.turn].x.h, pairs[pair.turn].y.h};
    box.send_to_all(pair.lane(), blockIdx.x * kPairs + pair.own(), Matrix::operands(h));
  };
  for_pairs(share, [&](Pair pair) {
    const Index row = Index{share.direction} * p.lanes + share.first_lane + pair.lane();
    const float2 h = pair.read(p.first_h, row), c = pair.read(p.first_c, row);
    pairs[pair.turn].x = {h.x, c.x};
    pairs[pair.turn].y = {h.y, c.y};
    leeways[pair.number()] = Leeways{};
    if (p.ids) pairs[pair.turn].arrival.read_id(p, own_at(pair));
    send(pair);
  });
  box.post();

  for (int step = 0, block_end = p.block - 1; step < p.positions; ++step, at += share.stride) {
    for_pairs(share, [&](Pair pair) { pairs[pair.turn].arrival.read(p, share, pair, own_at(pair), p.positions - 1 - step); });
    matrix.multiply(box.receive(), share.lanes, [&](int lane, int part, int row, float2 values) {
      sums[lane * kSumStride + (part * ForwardLayout::kRows + row) / 2] = values;
    });
    __syncthreads();
    for_pairs(share, [&](Pair pair) {
      pairs[pair.turn].advance(pair, sums + pair.lane() * kSumStride);
      send(pair);
    });
    box.post();
    for_pairs(share, [&](Pair pair) { pairs[pair.turn].write(p, pair, own_at(pair), leeways[pair.number()]); });
    if (step != block_end) continue;
    const Index block = Index{share.direction} * (p.positions / p.block) + share.position(p, step) / p.block;
    for_pairs(share, [&](Pair pair) {
      pairs[pair.turn].end_block(p, pair, block, share.first_lane + pair.lane(), leeways[pair.number()]);
    });
    block_end += p.block;
  }
  box.receive();
  box.close();
}

}  // namespace longrnn
