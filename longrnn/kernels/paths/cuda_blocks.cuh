// Spreads one long lane over the card, exactly. Its positions are cut into blocks, each of which becomes a lane.
//
// A block's transfer matrix has the score of the paths from each state at its start to each at its end. Chaining those
// gives the forward variables that enter every block. Nothing is guessed, so the time does not depend on how long the
// paths remember. The work is that of a sweep for each state.
#pragma once

#include "cuda_lanes.cuh"

namespace longrnn {

struct Blocks {
  int blocks, length, classes, states;
  int most_arcs;  // that a kind has
  int rows;       // of a matrix, that one block of threads takes
  int tile;       // the positions whose arcs are staged at once
  ArcsByKind by_kind;
  const int32_t* marks;  // [block, position]
  const float *scores, *first, *last, *entering;
  double* matrices;  // [block, state at the end, state at the start]
  float* enterings;  // [block + 1, state]
  float* endings;    // [block + 1, state at the lane's end, state at the block's start], of the sums
};

struct alignas(8) StagedArc {
  int16_t leaves, enters;
  float score;
};

struct alignas(8) StagedPosition {
  int32_t mark, arcs;
};

inline int transfer_shared_bytes(const Blocks& p) {
  const int variables = 2 * (p.states + 1) * p.rows * sizeof(double);
  return variables + p.tile * (sizeof(StagedPosition) + p.most_arcs * sizeof(StagedArc));
}

// Join two sets of paths: the better one, or their sum.
template <bool Best>
__device__ __forceinline__ double joined(double a, double b) {
  const double top = fmax(a, b);
  if (Best) return top;
  return top == kNever ? top : top + log1pf(expf(-fabsf(float(a - b))));
}

// Take one position of one row. A state's variable lies `stride` after that of the state before.
template <bool Best>
__device__ __forceinline__ void transfer_step(const StagedArc* arcs, int count, int states, int stride,
                                              const double* before, double* after) {
  // Several arcs are read before any is written, since the compiler cannot know that those places differ.
  constexpr int kAtOnce = 4;
  for (int start = 0; start < count; start += kAtOnce) {
    int enters[kAtOnce];
    double terms[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const StagedArc arc = arcs[start + i < count ? start + i : start];
      enters[i] = arc.enters * stride;
      terms[i] = before[arc.leaves * stride] + arc.score;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (start + i < states) {
        after[enters[i]] = terms[i];
      } else if (start + i < count) {
        after[enters[i]] = joined<Best>(after[enters[i]], terms[i]);
      }
    }
  }
}

// Each block's transfer matrix. A thread takes the paths from one state, so all threads take the same arcs.
template <bool Best>
__global__ void transfer(const Blocks p) {
  const int origin = blockIdx.y * p.rows + threadIdx.x;
  const bool has_row = threadIdx.x < p.rows && origin < p.states;
  double* const variables = reinterpret_cast<double*>(shared_memory);
  const int size = (p.states + 1) * p.rows;
  auto* const positions = reinterpret_cast<StagedPosition*>(variables + 2 * size);
  auto* const arcs = reinterpret_cast<StagedArc*>(positions + p.tile);
  double* before = variables + threadIdx.x;
  double* after = before + size;
  if (has_row) {
    for (int state = 0; state <= p.states; ++state) before[state * p.rows] = state == origin ? 0 : kNever;
    after[p.states * p.rows] = kNever;
  }

  for (int start = 0; start < p.length; start += p.tile) {
    const Index first = Index(blockIdx.x) * p.length + start;
    const int count = p.tile < p.length - start ? p.tile : p.length - start;
    if (!(p.marks[first] & kLive)) break;  // padding comes only at the end
    __syncthreads();
#pragma unroll 4
    for (int slot = threadIdx.x; slot < count * p.most_arcs; slot += blockDim.x) {
      const int step = slot / p.most_arcs, index = slot % p.most_arcs;
      const int32_t mark = p.marks[first + step];
      const int32_t* const edges = p.by_kind.edges + (mark >> kKindShift);
      const int own = edges[1] - edges[0];
      const NumberedArc arc = p.by_kind.arcs[edges[0] + (index < own ? index : 0)];
      const float score = p.scores[(first + step) * p.classes + arc.score];
      arcs[slot] = {int16_t(arc.leaves), int16_t(arc.enters), (Best ? larger(score, kLowest) : score) + arc.bias};
      if (index == 0) positions[step] = {mark, own};
    }
    __syncthreads();
    for (int step = 0; has_row && step < count && positions[step].mark & kLive; ++step) {
      const int32_t mark = positions[step].mark;
      if (mark & kFirst) {
        double ended = kNever;
        for (int state = 0; !Best && state < p.states; ++state) ended = joined<Best>(ended, before[state * p.rows]);
        ended = Best ? 0 : larger<double>(ended, kLowest);  // so that a document without a path spoils no other
        for (int state = 0; state < p.states; ++state) before[state * p.rows] = ended + widened(p.first[state]);
      }
      transfer_step<Best>(arcs + step * p.most_arcs, positions[step].arcs, p.states, p.rows, before, after);
      if (mark & kLast) {
        for (int state = 0; state < p.states; ++state) after[state * p.rows] += widened(p.last[state]);
      }
      double* const written = after;
      after = before;
      before = written;
    }
  }
  for (int state = 0; has_row && state < p.states; ++state) {
    p.matrices[(Index(blockIdx.x) * p.states + state) * p.states + origin] = larger(before[state * p.rows], kNever);
  }
}

// Carry the forward variables through all the matrices, with a warp for each state at a block's end. For the sums, a
// matrix's entries are replaced by their shares of that state.
template <bool Best>
__global__ void __launch_bounds__(kMostThreads, 1) chain(const Blocks p) {
  double* before = reinterpret_cast<double*>(shared_memory);
  double* after = before + p.states;
  for (int state = threadIdx.x; state < p.states; state += blockDim.x) before[state] = widened(p.entering[state]);
  for (int block = 0; block <= p.blocks; ++block) {
    __syncthreads();
    const double top = largest(p.states, [&](int state) { return before[state]; });
    const auto entering = [&](int state) { return top == kNever ? 0 : before[state] - top; };
    for (int state = threadIdx.x; state < p.states; state += blockDim.x) {
      p.enterings[block * p.states + state] = narrowed(entering(state));
    }
    for (int end = threadIdx.x / kWarp; block < p.blocks && end < p.states; end += blockDim.x / kWarp) {
      double* const row = p.matrices + (Index(block) * p.states + end) * p.states;
      const auto through = [&](int state) { return entering(state) + row[state]; };
      double leaving;
      if (Best) {
        leaving = largest(p.states, through);
      } else {
        const Total total = total_of(p.states, through);
        for (int state = threadIdx.x % kWarp; state < p.states; state += kWarp)
          row[state] = total.share(through(state));
        leaving = total.logarithm();
      }
      if (threadIdx.x % kWarp == 0) after[end] = leaving;
    }
    double* const written = after;
    after = before;
    before = written;
  }
}

// The probabilities of the states at each block's edge, given the state at the lane's end: one for each block of
// threads.
__global__ void __launch_bounds__(kMostThreads, 1) chain_back(const Blocks p) {
  double* after = reinterpret_cast<double*>(shared_memory);
  double* before = after + p.states;
  const int state = threadIdx.x;
  double probability = state == blockIdx.x;
  for (int edge = p.blocks; edge >= 0; --edge) {
    if (state < p.states) {
      after[state] = probability;
      p.endings[(Index(edge) * p.states + blockIdx.x) * p.states + state] = probability;
    }
    __syncthreads();
    if (state < p.states && edge > 0) {
      const double* const shares = p.matrices + Index(edge - 1) * p.states * p.states + state;
      probability = 0;
#pragma unroll 16
      for (int end = 0; end < p.states; ++end) probability += after[end] * shares[end * p.states];
    }
    double* const read = after;
    after = before;
    before = read;
  }
}

struct Pointers {
  int blocks, length, states;
  const int32_t* leaves;    // [arc]
  const int16_t* pointers;  // [block, position, state]

  // Follow a block's pointers back from a state at its end, and give the state at its start. `arcs` may be null.
  __device__ int follow(int block, int state, int32_t* arcs) const {
    for (Index position = Index(block + 1) * length - 1; position >= Index(block) * length; --position) {
      const int arc = pointers[position * states + state];
      if (arcs) arcs[position] = arc;
      if (arc != kNoArc) state = leaves[arc];
    }
    return state;
  }
};

// origins[block, state]: the state in which the best path to that one enters the block.
__global__ void find_origins(const Pointers p, int32_t* origins) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < p.blocks * p.states) origins[index] = p.follow(index / p.states, index % p.states, nullptr);
}

// crossings[edge, state]: the state in which the best path to that one at the lane's end crosses a block's edge.
__global__ void chain_origins(const Pointers p, const int32_t* origins, int32_t* crossings) {
  const int end = blockIdx.x * blockDim.x + threadIdx.x;
  for (int edge = p.blocks, state = end; end < p.states && edge >= 0; --edge) {
    crossings[edge * p.states + end] = state;
    if (edge > 0) state = origins[(edge - 1) * p.states + state];
  }
}

__global__ void trace(const Pointers p, const int32_t* ends, int32_t* arcs) {
  const int block = blockIdx.x * blockDim.x + threadIdx.x;
  if (block < p.blocks) p.follow(block, ends[block], arcs);
}

__global__ void count_runs(const Path path, int32_t* counts) {
  const int segment = blockIdx.x * blockDim.x + threadIdx.x;
  if (segment < segments_of(path)) counts[segment] = cut_into_runs(path, segment, nullptr);
}

// Each block of threads is one warp, which adds up the counts before its own.
__global__ void write_runs(const Path path, const int32_t* counts, Run* runs, int32_t* total) {
  const int first = blockIdx.x * kWarp, segment = first + threadIdx.x;
  int32_t offset = 0;
  for (int earlier = threadIdx.x; earlier < first; earlier += kWarp) offset += counts[earlier];
  offset = over_warp(offset, Plus());
  if (segment >= segments_of(path)) return;
  for (int earlier = first; earlier < segment; ++earlier) offset += counts[earlier];
  offset += cut_into_runs(path, segment, runs + offset);
  if (segment == segments_of(path) - 1) *total = offset;
}

}  // namespace longrnn
