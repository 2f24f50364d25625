// Sweeps along lanes: a block of threads takes one lane through all its positions, with the states in shared memory.
//
// Each state has a team of threads, and each thread up to four of its arcs, which it keeps in registers. Most teams are
// one thread. A step has one barrier and no atomics, and sums in a fixed order, so its bits repeat. What the next few
// steps read from memory is fetched while the present ones run.
#pragma once

#include <cuda_runtime.h>

#include "common.h"

namespace longrnn {

extern __shared__ float4 shared_memory[];

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int kArcsOfThread = 4;
constexpr int kFewThreads = 256, kMostThreads = 768;

// The steps that are fetched at once. A large block has too few registers for more than one.
template <int Threads>
constexpr int kAhead = Threads <= kFewThreads ? 4 : 1;

// A thread's part in a step. cuda_paths.py lays these out, the largest teams first.
struct alignas(16) Seat {
  int32_t state;  // negative for a thread that only fills its warp
  int32_t team;   // its threads: a power of two, or whole warps
  int32_t place;  // in the team
  int32_t largest_team_in_warp;
  int32_t arcs[kArcsOfThread];  // negative for none
  int32_t other_ends[kArcsOfThread];
  int32_t classes[kArcsOfThread];
  float biases[kArcsOfThread];
};

struct Lanes {
  int positions, lanes;
  int copies;  // the neighbouring lanes that share their scores, which then have the positions first
  int classes, states, arcs;
  Index position_stride, lane_stride;  // of the arrays that have both axes
  const Seat* seats;
  const int32_t* marks;

  __device__ Index at(int position, int lane) const { return position * position_stride + lane * lane_stride; }
  __device__ Index scores_at(int position, int lane) const {
    return (position * Index(int(position_stride) / copies) + lane / copies * lane_stride) * classes;
  }

  // A row of the record has each arc's share of the state that it enters. Where a path restarts, each state's share of
  // the paths that end there follows.
  __device__ Index record_row(int position, int lane) const {
    return (Index(lane) * positions + position) * (arcs + states);
  }
};

struct Larger {
  __device__ double operator()(double a, double b) const { return fmax(a, b); }
};

struct Smaller {
  __device__ int operator()(int a, int b) const { return a < b ? a : b; }
};

struct Plus {
  template <typename Number>
  __device__ Number operator()(Number a, Number b) const {
    return a + b;
  }
};

template <typename Number, typename Combine>
__device__ __forceinline__ Number over_warp(Number value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

// Combine a value over each team. `partials` has room for each warp's, and must not be used again before a barrier.
template <typename Number, typename Combine>
__device__ __forceinline__ Number over_team(Number value, Combine combine, const Seat& seat, bool any_spans_warps,
                                            Number* partials) {
  for (int distance = 1; distance < seat.largest_team_in_warp && distance < kWarp; distance *= 2) {
    const Number other = __shfl_xor_sync(kWholeWarp, value, distance);
    if (distance < seat.team) value = combine(value, other);
  }
  if (any_spans_warps) {
    if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = value;
    __syncthreads();
    if (seat.team > kWarp) {
      const Number* own = partials + (threadIdx.x - seat.place) / kWarp;
      value = own[0];
      for (int warp = 1; warp < seat.team / kWarp; ++warp) value = combine(value, own[warp]);
    }
  }
  return value;
}

// The largest of value(0) to value(count - 1). The whole warp must call this, as it must the next.
template <typename Value>
__device__ __forceinline__ double largest(int count, Value value) {
  double top = kNever;
  for (int index = threadIdx.x % kWarp; index < count; index += kWarp) top = fmax(top, value(index));
  return over_warp(top, Larger());
}

// A sum of exponentials, taken relative to its largest term.
struct Total {
  double top, sum;

  __device__ float term(double value) const { return expf(float(value - top)); }
  __device__ double share(double value) const { return sum > 0 ? term(value) / sum : 0; }
  __device__ double logarithm() const { return top + logf(float(sum)); }
};

template <typename Value>
__device__ __forceinline__ Total total_of(int count, Value value) {
  const double top = largest(count, value);
  Total total{top == kNever ? 0 : top, 0};
  for (int index = threadIdx.x % kWarp; index < count; index += kWarp) total.sum += total.term(value(index));
  total.sum = over_warp(total.sum, Plus());
  return total;
}

struct Forward : Lanes {
  const std::uint8_t* permitted;  // [kind, thread]: a bit for each of the thread's arcs
  const int32_t* gold;            // or null
  const float *scores, *first, *last, *entering;
  float *total, *leaving, *record;  // of the sums
  int16_t* pointers;                // of the best paths: [lane, position, state]
};

inline int lane_shared_bytes(int states) { return (2 * states + 2 * kWarp) * sizeof(double); }

// One lane's forward variables, and a thread's view of them.
struct ForwardLane {
  const Forward& p;
  const Seat seat;
  const bool any_spans_warps;
  const float* const scores;
  const Index score_stride;
  double *before, *after, *partials;

  struct Step {
    int32_t mark, gold;
    float scores[kArcsOfThread];
  };

  __device__ explicit ForwardLane(const Forward& problem)
      : p(problem),
        seat(p.seats[threadIdx.x]),
        any_spans_warps(p.seats[0].team > kWarp),
        scores(p.scores + p.scores_at(0, blockIdx.x)),
        score_stride(p.scores_at(1, 0)) {
    before = reinterpret_cast<double*>(shared_memory);
    after = before + p.states;
    partials = after + p.states;
    if (leads()) before[seat.state] = widened(p.entering[blockIdx.x * p.states + seat.state]);
    __syncthreads();
  }

  __device__ bool leads() const { return seat.state >= 0 && seat.place == 0; }

  __device__ __forceinline__ Step fetch(int position) const {
    position = position < p.positions ? position : 0;
    const Index at = p.at(position, blockIdx.x);
    Step step{p.marks[at], p.gold ? p.gold[at] : -1, {}};
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) step.scores[i] = scores[position * score_stride + seat.classes[i]];
    return step;
  }

  // The score of the paths that take each of the thread's arcs.
  __device__ __forceinline__ void extend(const Step& step, int permitted, double (&terms)[kArcsOfThread]) const {
    if (step.mark & (kFirst | kReset)) {
#pragma unroll
      for (int i = 0; i < kArcsOfThread; ++i) terms[i] = step.mark & kFirst ? widened(p.first[seat.other_ends[i]]) : 0;
    } else {
#pragma unroll
      for (int i = 0; i < kArcsOfThread; ++i) terms[i] = before[seat.other_ends[i]];
    }
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) {
      const bool allowed = permitted >> i & 1 && (step.gold < 0 || step.gold == seat.classes[i]);
      terms[i] = allowed ? terms[i] + (step.scores[i] + seat.biases[i]) : kNever;
    }
  }

  __device__ __forceinline__ double top_of(const double (&terms)[kArcsOfThread]) const {
    const double own = fmax(fmax(terms[0], terms[1]), fmax(terms[2], terms[3]));
    return over_team(own, Larger(), seat, any_spans_warps, partials);
  }

  __device__ __forceinline__ void finish_step(int32_t mark, double value) {
    if (leads()) after[seat.state] = mark & kLast ? value + widened(p.last[seat.state]) : value;
    __syncthreads();
    double* const written = after;
    after = before;
    before = written;
  }

  __device__ __forceinline__ Total total() const {
    return total_of(p.states, [&](int state) { return before[state]; });
  }

  // Call take(position, step, permitted) for each position in turn.
  template <int Ahead, typename Take>
  __device__ __forceinline__ void sweep(Take take) const {
    Step coming[Ahead];
#pragma unroll
    for (int i = 0; i < Ahead; ++i) coming[i] = fetch(i);
    for (int start = 0; start < p.positions; start += Ahead) {
      Step present[Ahead];
      int permitted[Ahead];
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        present[i] = coming[i];
        permitted[i] = p.permitted[(present[i].mark >> kKindShift) * blockDim.x + threadIdx.x];
      }
#pragma unroll
      for (int i = 0; i < Ahead; ++i) coming[i] = fetch(start + Ahead + i);
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        if (start + i < p.positions) take(start + i, present[i], permitted[i]);
      }
    }
  }
};

// The logarithm of the sum over each lane's paths, with a record for the way back.
template <int Threads>
__global__ void __launch_bounds__(Threads, 1) sum_forward(const Forward p) {
  ForwardLane lane(p);
  const Seat& seat = lane.seat;
  double closed = 0;  // the documents that have ended
  lane.sweep<kAhead<Threads>>([&](int position, const ForwardLane::Step& step, int permitted) {
    if (!(step.mark & kLive)) return;
    float* const record = p.record + p.record_row(position, blockIdx.x);
    if (step.mark & (kFirst | kReset)) {
      const Total ending = lane.total();
      closed += ending.logarithm();
      if (lane.leads()) record[p.arcs + seat.state] = ending.term(lane.before[seat.state]) / fmaxf(ending.sum, 1);
    }
    double terms[kArcsOfThread];
    lane.extend(step, permitted, terms);
    double top = lane.top_of(terms);
    top = top == kNever ? 0 : top;
    float shares[kArcsOfThread];
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) shares[i] = expf(float(terms[i] - top));
    const float sum = over_team((shares[0] + shares[1]) + (shares[2] + shares[3]), Plus(), seat, lane.any_spans_warps,
                                reinterpret_cast<float*>(lane.partials + kWarp));
    lane.finish_step(step.mark, top + logf(sum));
    const float scale = 1 / fmaxf(sum, 1);
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) {
      if (seat.arcs[i] >= 0) record[seat.arcs[i]] = shares[i] * scale;
    }
  });
  const double rest = lane.total().logarithm();
  if (lane.leads()) {
    p.leaving[blockIdx.x * p.states + seat.state] = rest == kNever ? 0 : narrowed(lane.before[seat.state] - rest);
  }
  if (threadIdx.x == 0) p.total[blockIdx.x] = narrowed(closed + rest);
}

// The best arc into each state at each position, and the first of equally good ones. At a document's end, all states
// point to the last arc of its best path.
template <int Threads>
__global__ void __launch_bounds__(Threads, 1) best_forward(const Forward p) {
  ForwardLane lane(p);
  const Seat& seat = lane.seat;
  constexpr int kNone = 1 << 30;
  lane.sweep<kAhead<Threads>>([&](int position, ForwardLane::Step step, int permitted) {
    int16_t* const pointers = p.pointers + (Index(blockIdx.x) * p.positions + position) * p.states;
    if (!(step.mark & kLive)) {
      if (lane.leads()) pointers[seat.state] = kNoArc;
      return;
    }
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) step.scores[i] = larger(step.scores[i], kLowest);
    double terms[kArcsOfThread];
    lane.extend(step, permitted, terms);
    const double top = lane.top_of(terms);
    int chosen = kNone;
#pragma unroll
    for (int i = kArcsOfThread - 1; i >= 0; --i) chosen = terms[i] == top && top > kNever ? seat.arcs[i] : chosen;
    chosen = over_team(chosen, Smaller(), seat, lane.any_spans_warps, reinterpret_cast<int*>(lane.partials + kWarp));
    chosen = chosen == kNone ? 0 : chosen;
    lane.finish_step(step.mark, top);
    if (!(step.mark & kLast)) {
      if (lane.leads()) pointers[seat.state] = chosen;
      return;
    }
    const double best = largest(p.states, [&](int state) { return lane.before[state]; });
    int end = kNone;
    for (int state = threadIdx.x % kWarp; state < p.states; state += kWarp) {
      if (lane.before[state] == best && state < end) end = state;
    }
    end = over_warp(end, Smaller());
    if (lane.leads() && seat.state == end) {
      for (int state = 0; state < p.states; ++state) pointers[state] = chosen;
    }
  });
}

// Its seats have the arcs that leave each state.
struct Backward : Lanes {
  const float *leaving, *d_total, *d_leaving;
  const int32_t* class_edges;  // the arcs of class c are arcs_by_class[class_edges[c]] up to the next edge
  const int32_t* arcs_by_class;
  float *record, *d_scores, *d_entering;
};

// Hand the cotangents back by the arcs' shares, each of which is replaced by what flows through its arc.
template <int Threads>
__global__ void __launch_bounds__(Threads, 1) sum_backward(const Backward p) {
  constexpr int Ahead = 2 * kAhead<Threads>;  // since a step is shorter, and holds less
  const int lane = blockIdx.x;
  const Seat seat = p.seats[threadIdx.x];
  const bool any_spans_warps = p.seats[0].team > kWarp;
  const bool leads = seat.state >= 0 && seat.place == 0;
  float* after = reinterpret_cast<float*>(shared_memory);
  float* before = after + p.states;
  float* const partials = before + p.states;

  const float d_total = p.d_total[lane];
  const float* const d_leaving = p.d_leaving + lane * p.states;
  double d_rest = 0;
  for (int state = threadIdx.x % kWarp; state < p.states; state += kWarp) d_rest += d_leaving[state];
  d_rest = d_total - over_warp(d_rest, Plus());
  if (leads) after[seat.state] = d_leaving[seat.state] + d_rest * expf(p.leaving[lane * p.states + seat.state]);
  __syncthreads();

  struct Step {
    int32_t mark;
    float shares[kArcsOfThread];
  };
  const auto fetch = [&](int position) {
    Step step{};
    if (position < 0) return step;
    step.mark = p.marks[p.at(position, lane)];
#pragma unroll
    for (int i = 0; i < kArcsOfThread; ++i) {
      if (seat.arcs[i] >= 0) step.shares[i] = p.record[p.record_row(position, lane) + seat.arcs[i]];
    }
    return step;
  };

  Step coming[Ahead];
#pragma unroll
  for (int back = 0; back < Ahead; ++back) coming[back] = fetch(p.positions - 1 - back);
  for (int start = p.positions - 1; start >= 0; start -= Ahead) {
    Step present[Ahead];
#pragma unroll
    for (int back = 0; back < Ahead; ++back) present[back] = coming[back];
#pragma unroll
    for (int back = 0; back < Ahead; ++back) coming[back] = fetch(start - Ahead - back);
#pragma unroll
    for (int back = 0; back < Ahead; ++back) {
      const Step& step = present[back];
      if (!(step.mark & kLive)) continue;
      float* const record = p.record + p.record_row(start - back, lane);
      float flows[kArcsOfThread];
#pragma unroll
      for (int i = 0; i < kArcsOfThread; ++i) flows[i] = step.shares[i] * after[seat.other_ends[i]];
      const float sum =
          over_team((flows[0] + flows[1]) + (flows[2] + flows[3]), Plus(), seat, any_spans_warps, partials);
      if (leads) before[seat.state] = step.mark & (kFirst | kReset) ? d_total * record[p.arcs + seat.state] : sum;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kArcsOfThread; ++i) {
        if (seat.arcs[i] >= 0) record[seat.arcs[i]] = flows[i];
      }
      float* const written = before;
      before = after;
      after = written;
    }
  }
  if (leads) p.d_entering[lane * p.states + seat.state] = after[seat.state];
}

// Add up the flows of each class's arcs, over the lanes that share their scores. There is a thread for each score.
__global__ void sum_flows(const Backward p) {
  const Index index = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index row = index / p.classes;
  const int own_class = index % p.classes, position = row % p.positions, first = row / p.positions * p.copies;
  if (first >= p.lanes) return;
  float sum = 0;
  for (int lane = first; lane < first + p.copies; ++lane) {
    if (!(p.marks[p.at(position, lane)] & kLive)) continue;
    const float* const flows = p.record + p.record_row(position, lane);
    float own = 0;
    for (int i = p.class_edges[own_class]; i < p.class_edges[own_class + 1]; ++i) own += flows[p.arcs_by_class[i]];
    sum += own;
  }
  p.d_scores[p.scores_at(position, first) + own_class] = sum;
}

}  // namespace longrnn
