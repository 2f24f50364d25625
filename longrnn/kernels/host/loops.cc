// The loops of tagging that run on the host and take one small step after another.
//
// Each has a NumPy form that gives the same bits. host_loops.py documents the arguments. Arrays are in row-major order.

#include <stdint.h>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

// The second wins if either is NaN.
inline float larger(float first, float second) { return first > second ? first : second; }

// As in labels/automaton.py.
constexpr int kFirst = 2, kLast = 4, kKindShift = 4;
constexpr float kImpossible = -1e30f;

}  // namespace

struct Arc {
  int32_t number, leaves, enters, score;
};

// The arcs that a kind k permits are rows edges[k] to edges[k + 1] - 1 of `arcs`: the first into each state, in the
// states' order, and then the others. So most of a step is a loop of fixed length, whose end the processor foresees.
// A state that has no arc gets one that leaves the spare state, which is never reached.
EXPORTED void longrnn_viterbi_advance(int64_t positions, int64_t states, int64_t classes, const int32_t* edges,
                                      const Arc* arcs, const float* first, const float* last, float lowest,
                                      const float* rows, const int32_t* marks, float* __restrict best,
                                      float* __restrict before, int16_t* __restrict pointers) {
  const auto score_of = [&](Arc arc) { return before[arc.leaves] + larger(rows[arc.score], lowest); };
  before[states] = -__builtin_inff();
  float top = best[0];
  for (int64_t state = 1; state < states; ++state) top = larger(best[state], top);

  for (int64_t position = 0; position < positions; ++position, rows += classes, pointers += states) {
    const int32_t mark = marks[position];
    const Arc* own = arcs + edges[mark >> kKindShift];
    const Arc* end_of_own = arcs + edges[(mark >> kKindShift) + 1];
    if (mark & kFirst) {
      for (int64_t state = 0; state < states; ++state) before[state] = first[state];
    } else {
      for (int64_t state = 0; state < states; ++state) before[state] = best[state] - top;
    }
    top = kImpossible;
    for (int64_t state = 0; state < states; ++state) {
      const float score = score_of(own[state]);
      best[state] = larger(score, kImpossible);
      pointers[state] = static_cast<int16_t>(own[state].number & -(score > kImpossible));
      top = larger(score, top);
    }
    for (const Arc* arc = own + states; arc < end_of_own; ++arc) {
      const float score = score_of(*arc);
      const int32_t wins = -(score > best[arc->enters]);  // all bits or none, since a branch here would be a guess
      pointers[arc->enters] = static_cast<int16_t>((arc->number & wins) | (pointers[arc->enters] & ~wins));
      best[arc->enters] = larger(score, best[arc->enters]);
      top = larger(score, top);
    }
    if (mark & kLast) {
      int64_t end = 0;
      for (int64_t state = 1; state < states; ++state) end = best[state] + last[state] > best[end] + last[end] ? state : end;
      const int16_t chosen = pointers[end];
      for (int64_t state = 0; state < states; ++state) pointers[state] = chosen;
    }
  }
}

EXPORTED void longrnn_viterbi_trace(int64_t positions, int64_t states, int64_t paths, const int32_t* leaves,
                                    const int16_t* pointers, const int32_t* ends, int64_t* arcs) {
  for (int64_t path = 0; path < paths; ++path, arcs += positions) {
    int32_t state = ends[path];
    for (int64_t position = positions - 1; position >= 0; --position) {
      const int16_t chosen = pointers[position * states + state];
      arcs[position] = chosen;
      state = leaves[chosen];
    }
  }
}

// Only from here on, since the loops above are too short to gain from vectors.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("tree-vectorize")
#endif

EXPORTED void longrnn_pass_through(int64_t blocks, int64_t units, int32_t reverse, const float* passages,
                                   float* __restrict running, float* __restrict wanted, uint8_t* __restrict wrong) {
  for (int64_t step = 0; step < blocks; ++step) {
    const int64_t block = reverse ? blocks - 1 - step : step;
    const float* entered = passages + block * 5 * units;
    const float* left = entered + units;
    const float* kept = left + units;
    const float* below = kept + units;
    const float* above = below + units;
    int32_t within = 1;
    for (int64_t unit = 0; unit < units; ++unit) {
      const float error = running[unit] - entered[unit];
      wanted[block * units + unit] = running[unit];
      within &= (-below[unit] <= error) & (error <= above[unit]);
      running[unit] = kept[unit] * error;
    }
    // A loop of its own, since a fused multiply-add would round otherwise than NumPy does.
    for (int64_t unit = 0; unit < units; ++unit) running[unit] += left[unit];
    wrong[block] = !within;
  }
}
