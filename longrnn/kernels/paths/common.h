// What the sweeps over an automaton's paths share between the CPU (cpu.cc) and CUDA (cuda.cu).
//
// Forward variables are logarithms in double precision, so no state is ever lost to underflow, however far it falls
// behind. They are floats only between calls.
#pragma once

#include <math.h>

#include <cstdint>

#ifdef __CUDACC__
#define LONGRNN_ANYWHERE __host__ __device__ inline
#else
#define LONGRNN_ANYWHERE inline
#endif

namespace longrnn {

using Index = std::int64_t;
using std::int16_t;
using std::int32_t;
using std::uint32_t;

// As in labels/automaton.py.
constexpr int kLive = 1, kFirst = 2, kLast = 4, kReset = 8, kKindShift = 4;
constexpr float kImpossible = -1e30f;
// As in trellis.py.
constexpr float kLowest = -1e9f;
constexpr int kLongestRun = 256;

constexpr double kNever = -double(INFINITY);
constexpr int16_t kNoArc = -1;  // the pointer of padding, which a path passes in the state that it has

LONGRNN_ANYWHERE double widened(float value) { return value < kImpossible / 2 ? kNever : value; }
LONGRNN_ANYWHERE float narrowed(double value) { return value < kImpossible ? kImpossible : static_cast<float>(value); }

// The second wins if either is NaN.
template <typename Number>
LONGRNN_ANYWHERE Number larger(Number first, Number second) {
  return first > second ? first : second;
}

struct NumberedArc {
  int32_t number, leaves, enters, score;
  float bias;
  int32_t leads_four;  // whether the next three are alike, and each one further in its number and both its states
};

// The arcs that a kind k permits are rows edges[k] to edges[k + 1] - 1: the first into each state, in the states'
// order, and then the others. So most of a step is a loop of fixed length. A state that has no arc gets one that leaves
// the spare state, which comes after the last and is never reached.
struct ArcsByKind {
  const int32_t* edges;
  const NumberedArc* arcs;
};

struct alignas(16) Run {
  uint32_t start, first_class, last_class, weight;
};

struct Path {
  Index positions;
  const int32_t* codes;    // [class]: twice its group, and 1 more if it begins a run whatever came before
  const int32_t* classes;  // [position], negative for the padding at the end
  const uint32_t* weights;
  const int32_t* marks;
};

LONGRNN_ANYWHERE Index segments_of(const Path& path) { return (path.positions + kLongestRun - 1) / kLongestRun; }

// Count the runs in a segment of kLongestRun positions, and write them unless `runs` is null.
LONGRNN_ANYWHERE int32_t cut_into_runs(const Path& path, Index segment, Run* runs) {
  const Index start = segment * kLongestRun;
  const Index stop = start + kLongestRun < path.positions ? start + kLongestRun : path.positions;
  int32_t count = 0;
  int32_t continuing = -1;  // the code with which the run goes on
  Run run{};
  for (Index position = start; position < stop && path.classes[position] >= 0; ++position) {
    const int32_t code = path.codes[path.classes[position]];
    if (code != continuing || path.marks[position] & kFirst) {
      if (runs && count) runs[count - 1] = run;
      run = {uint32_t(position), uint32_t(path.classes[position]), 0, 0};
      continuing = code & ~1;
      ++count;
    }
    run.last_class = path.classes[position];
    run.weight += path.weights[position];
  }
  if (runs && count) runs[count - 1] = run;
  return count;
}

}  // namespace longrnn
