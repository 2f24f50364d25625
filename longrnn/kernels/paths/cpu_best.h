// Viterbi's two loops on a CPU. trellis.py has the plain form, which gives the same bits.
#pragma once

#include <algorithm>
#include <vector>

#include "common.h"

namespace longrnn {

struct Viterbi {
  Index positions, states, classes;
  ArcsByKind by_kind;
  const float *first, *last, *scores;
  const int32_t* marks;  // the padding comes at the end
};

// Carry each state's `best` score through the positions. A step takes scores relative to the highest, or long sums
// would lose precision.
inline void best_forward(const Viterbi& p, float* __restrict best, int16_t* __restrict pointers) {
  const Index states = p.states;
  std::vector<float> memory(states + 1, float(kNever));
  float* __restrict before = memory.data();
  const float* row = p.scores;
  const auto score_of = [&](NumberedArc arc) {
    return before[arc.leaves] + (larger(row[arc.score], kLowest) + arc.bias);
  };
  float top = *std::max_element(best, best + states);

  Index position = 0;
  for (; position < p.positions && p.marks[position] & kLive; ++position, row += p.classes, pointers += states) {
    const int32_t mark = p.marks[position];
    const NumberedArc* own = p.by_kind.arcs + p.by_kind.edges[mark >> kKindShift];
    const NumberedArc* end_of_own = p.by_kind.arcs + p.by_kind.edges[(mark >> kKindShift) + 1];
    if (mark & kFirst) {
      for (Index state = 0; state < states; ++state) before[state] = p.first[state];
    } else {
      for (Index state = 0; state < states; ++state) before[state] = best[state] - top;
    }
    top = kImpossible;
    for (Index state = 0; state < states; ++state) {
      const float score = score_of(own[state]);
      best[state] = larger(score, kImpossible);
      pointers[state] = static_cast<int16_t>(own[state].number & -(score > kImpossible));
      top = larger(score, top);
    }
    for (const NumberedArc* arc = own + states; arc < end_of_own; ++arc) {
      const float score = score_of(*arc);
      const int32_t wins = -(score > best[arc->enters]);  // all bits or none, since a branch here would be a guess
      pointers[arc->enters] = static_cast<int16_t>((arc->number & wins) | (pointers[arc->enters] & ~wins));
      best[arc->enters] = larger(score, best[arc->enters]);
      top = larger(score, top);
    }
    if (mark & kLast) {
      Index end = 0;
      for (Index state = 1; state < states; ++state) {
        end = best[state] + p.last[state] > best[end] + p.last[end] ? state : end;
      }
      std::fill_n(pointers, states, int16_t(pointers[end]));
    }
  }
  std::fill_n(pointers, (p.positions - position) * states, kNoArc);
  for (Index state = 0; state < states; ++state) best[state] = larger(best[state] - top, kImpossible);
}

struct Trace {
  Index positions, states, paths;
  const int32_t* leaves;
  const int16_t* pointers;
};

// Follow the pointers back from the paths' `states`, which become those at the start. A position's arc is that on which
// all paths agree, and otherwise kNoArc.
inline void trace(const Trace& p, int32_t* __restrict states, int32_t* __restrict arcs) {
  Index position = p.positions - 1;
  for (; position >= 0 && p.pointers[position * p.states] == kNoArc; --position) arcs[position] = kNoArc;
  for (; position >= 0; --position) {
    const int16_t* pointers = p.pointers + position * p.states;
    const int16_t first = pointers[states[0]];
    if (std::all_of(states, states + p.paths, [&](int32_t state) { return pointers[state] == first; })) break;
    arcs[position] = kNoArc;
    for (Index path = 0; path < p.paths; ++path) states[path] = p.leaves[pointers[states[path]]];
  }
  if (position < 0) return;
  int32_t state = states[0];
  for (; position >= 0; --position) {
    arcs[position] = p.pointers[position * p.states + state];
    state = p.leaves[arcs[position]];
  }
  std::fill_n(states, p.paths, state);
}

}  // namespace longrnn
