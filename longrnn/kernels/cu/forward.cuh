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
  Index next_id;

  // `at` is the pair's index into [position, lane, direction]. `left` counts the steps that follow.
  __device__ __forceinline__ void read(const Forward& p, const Share& share, Pair pair, Index at, int left) {
    // An id is bounded, so that a bad one reads no stray memory.
    const Index row = p.ids ? min(next_id, p.rows - 1) * p.directions + share.direction : at;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) addends[gate] = pair.read(pair.in<kGates>(p.addends, row, gate));
    reset = p.resets[at];
    if (p.ids && left) read_id(p, at + share.stride);
    if (!p.ids && left >= kAhead && pair.quarter() < kGates)
      pair.fetch(pair.in<kGates>(p.addends, at + kAhead * share.stride, pair.quarter()));
  }

  __device__ __forceinline__ void read_id(const Forward& p, Index at) { next_id = p.ids[at >> (p.directions - 1)]; }
};

// A pair's carry, and what else it keeps from step to step.
struct ForwardPair {
  Index at;  // into [position, lane, direction]
  State x, y;
  Saved saved_x, saved_y;
  Arrival arrival;

  __device__ __forceinline__ void begin(const Forward& p, const Share& share, Pair pair) {
    at = share.at(p, 0, pair.lane());
    const Index row = carry_row(p, at);
    const float2 h = pair.read(pair.in(p.first_h, row)), c = pair.read(pair.in(p.first_c, row));
    x = {h.x, c.x};
    y = {h.y, c.y};
    if (p.ids) arrival.read_id(p, at);
  }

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

  __device__ __forceinline__ void send(const ForwardLayout::Box& box, Pair pair) const {
    box.send_to_all(pair.lane(), block_number() * kPairs + pair.own(), ForwardLayout::Matrix::operands({x.h, y.h}));
  }

  __device__ __forceinline__ void write(const Forward& p, Pair pair, Leeways& leeways) const {
    pair.write(pair.in(p.outputs, at), {x.h, y.h});
    if (p.gates) {
      pair.write(pair.in(p.cells, at), {saved_x.old, saved_y.old});
#pragma unroll
      for (int gate = 0; gate < 4; ++gate)
        pair.write(pair.in<4>(p.gates, at, gate), {saved_x.gates[gate], saved_y.gates[gate]});
    } else if (!kOfGru && p.leeway) {
      leeways.x.narrow(x, saved_x, arrival.reset, p.tolerance, p.saturated);
      leeways.y.narrow(y, saved_y, arrival.reset, p.tolerance, p.saturated);
    }
  }

  // `block` counts over both directions, and `lane` over the whole call.
  __device__ __forceinline__ void end_block(const Forward& p, Pair pair, int block, int lane, Leeways& leeways) const {
    pair.write(pair.in(p.last_h, block * p.lanes + lane), {x.h, y.h});
    pair.write(pair.in(p.last_c, block * p.lanes + lane), {x.c, y.c});
    if (kOfGru || !p.leeway) return;
    const Index first = 3 * Index(block) * p.lanes + lane;
    pair.write(pair.in(p.leeway, first), {leeways.x.kept, leeways.y.kept});
    pair.write(pair.in(p.leeway, first + p.lanes), {leeways.x.below, leeways.y.below});
    pair.write(pair.in(p.leeway, first + 2 * p.lanes), {leeways.x.above, leeways.y.above});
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
  const Matrix matrix(shared, [&](unsigned row, unsigned depth) {
    return weight(p, share, depth, row / kUnits, block_number() * kUnits + row % kUnits);
  });

  ForwardPair pairs[kTurns];
  for_pairs(share, pairs, [&](Pair pair, ForwardPair& own) {
    leeways[pair.number()] = Leeways{};
    own.begin(p, share, pair);
    own.send(box, pair);
  });
  box.post();

  for (int left = p.positions - 1, block_end = p.positions - p.block; left >= 0; --left) {
    for_pairs(share, pairs, [&](Pair pair, ForwardPair& own) { own.arrival.read(p, share, pair, own.at, left); });
    matrix.multiply(box.receive(), share.lanes, [&](int lane, unsigned part, unsigned pair, float2 values) {
      sums[lane * kSumStride + part * (kGates * kPairs) + pair] = values;
    });
    __syncthreads();
    for_pairs(share, pairs, [&](Pair pair, ForwardPair& own) {
      own.advance(pair, sums + pair.lane() * kSumStride);
      own.send(box, pair);
    });
    box.post();
    for_pairs(share, pairs, [&](Pair pair, ForwardPair& own) {
      own.write(p, pair, leeways[pair.number()]);
      own.at += share.stride;
    });
    if (left != block_end) continue;
    const int block = (share.direction * p.positions + share.position(p, p.positions - 1 - left)) / p.block;
    for_pairs(share, pairs, [&](Pair pair, ForwardPair& own) {
      own.end_block(p, pair, block, share.first_lane + pair.lane(), leeways[pair.number()]);
    });
    block_end -= p.block;
  }
  box.receive();
  box.close();
}

}  // namespace longrnn
