// The arrays of a call, and each thread's place in them. They are row-major floats, with no padding.
#pragma once

#include "geometry.cuh"

namespace longrnn {

struct Sequence {
  int positions, lanes, directions;
  bool reverse;          // of the first direction; the second runs against it
  const bool* resets;    // [position, lane, direction]: zero the carry before this position
  const float* weights;  // [direction, hidden, gate, hidden]
  const float* first_h;  // [direction, lane, hidden]
};

struct Forward : Sequence {
  const float* first_c;
  const std::int32_t* ids;  // [position, lane]: the row of `addends` for each. If null, each has its own.
  Index rows;
  const float* addends;        // [row, direction, gate, hidden]: what the input adds to the gates
  float* outputs;              // [position, lane, direction, hidden]
  float* gates;                // [position, lane, direction, 4, hidden], as in `Saved`; may be null
  float* cells;                // [position, lane, direction, hidden], its `old`; null if `gates` is
  int block;                   // divides `positions`
  float* last_h;               // [direction, block, lane, hidden]: what leaves each block, in the order of positions
  float* last_c;
  float* leeway;               // [direction, block, 3, lane, hidden], as in types.py; may be null, and is with `gates`
  float tolerance, saturated;  // what `leeway` is measured by
};

struct Backward : Sequence {
  const float* d_outputs;  // [position, lane, direction, hidden]
  const float* d_last_h;   // [direction, lane, hidden]
  const float* d_last_c;
  const float* gates;      // as saved
  float* cells;            // in: as saved; out: the h that each position started from
  float* d_gates;          // [position, lane, direction, gate, hidden], of the addends; an LSTM's may be `gates`
  float* d_recurrent;      // the same for the recurrent product; only a GRU has them
  float* d_bias;           // [direction, lane, gate, hidden]: `d_gates`, summed over the positions
  float* d_first_h;        // [direction, lane, hidden]
  float* d_first_c;
};

// The direction and the lanes that this block's group takes.
struct Share {
  int direction, first_lane, lanes;
  bool reversed;
  int stride;  // how far a step moves an index into [position, lane, direction]

  __device__ Share(const Sequence& p, const Groups& groups) {
    const int group = groups.first + blockIdx.y;
    direction = group % p.directions;
    first_lane = group / p.directions * groups.lanes;
    lanes = min(groups.lanes, p.lanes - first_lane);
    reversed = p.reverse != (direction == 1);
    stride = pinned((reversed ? -p.lanes : p.lanes) * p.directions);
  }

  __device__ int position(const Sequence& p, int step) const { return reversed ? p.positions - 1 - step : step; }

  // The index of one of its lanes into arrays [position, lane, direction].
  __device__ Index at(const Sequence& p, int step, int lane) const {
    return (position(p, step) * p.lanes + first_lane + lane) * p.directions + direction;
  }
};

// The index into arrays [direction, lane] that goes with one into [position, lane, direction].
__device__ __forceinline__ Index carry_row(const Sequence& p, Index at) {
  return at % p.directions * p.lanes + at / p.directions % p.lanes;
}

// The two neighbouring units of one lane that a thread handles in its `turn`. Rows are of kHidden floats.
struct Pair {
  int turn;

  __device__ unsigned number() const { return threadIdx.x + turn * kThreads; }
  __device__ int lane() const { return number() / kPairs; }  // among the group's
  __device__ unsigned own() const { return (kThreads % kPairs ? number() : threadIdx.x) % kPairs; }  // in the block
  __device__ unsigned unit() const { return block_number() * kUnits + 2 * own(); }
  __device__ bool has(int second) const { return kHidden % kUnits == 0 || unit() + second < kHidden; }

  // The pair's place in an array whose rows are in groups of `Rows`.
  template <int Rows = 1, typename Float>
  __device__ __forceinline__ Float* in(Float* array, Index group, int row = 0) const {
    return array + unit() + std::size_t{group} * (Rows * kHidden) + row * kHidden;
  }

  __device__ __forceinline__ float2 read(const float* at) const {
    if constexpr (kHidden % 2) return {has(0) ? at[0] : 0.0f, has(1) ? at[1] : 0.0f};
    return has(0) ? *reinterpret_cast<const float2*>(at) : float2{};
  }

  __device__ __forceinline__ void write(float* at, float2 values) const {
    if constexpr (kHidden % 2) {
      if (has(0)) at[0] = values.x;
      if (has(1)) at[1] = values.y;
    } else if (has(0)) {
      *reinterpret_cast<float2*>(at) = values;
    }
  }

  // Four neighbouring threads share a sector of 32 bytes, so each can fetch that of another row: its `quarter`.
  __device__ int quarter() const { return own() % 4; }

  __device__ __forceinline__ void fetch(const float* at) const {
    if (has(0)) prefetch(at);
  }
};

// Call `work(pair, state)` for each of this thread's pairs.
template <typename Kept, typename Work>
__device__ __forceinline__ void for_pairs(const Share& share, Kept (&states)[kTurns], Work work) {
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn)
    if (const Pair pair{turn}; pair.lane() < share.lanes) work(pair, states[turn]);
}

// The weight from the unit `from` to a gate of the unit `to`, or zero if either is padding.
__device__ __forceinline__ float weight(const Sequence& p, const Share& share, int from, int gate, int to) {
  const bool real = kHidden % kUnits == 0 || (from < kHidden && to < kHidden);
  return real ? p.weights[((share.direction * kHidden + from) * kGates + gate) * kHidden + to] : 0.0f;
}

// Steps by which global memory is fetched into the L2 cache before it is read. The read itself precedes a product.
constexpr int kAhead = 4;

}  // namespace longrnn
