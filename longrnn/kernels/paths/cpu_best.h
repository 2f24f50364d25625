// Viterbi's two loops on a CPU. trellis.py has the plain form, which gives the same bits.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "common.h"

namespace longrnn {

struct Viterbi {
  Index positions, states, classes;
  ArcsByKind by_kind;
  const float *first, *last, *scores;
  const int32_t* marks;  // the padding comes at the end
};

typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
typedef int16_t FourPointers __attribute__((vector_size(8), aligned(2), may_alias));

inline Four& four_at(float* values) { return *reinterpret_cast<Four*>(values); }

// Carry each state's `best` score through the positions. Each step reads them relative to the highest, or long sums would
// lose precision.
inline void best_forward(const Viterbi& p, float* best, int16_t* __restrict pointers) {
  const Index states = p.states;
  std::vector<float> memory(2 * (states + 1), float(kNever));
  float *before = memory.data(), *after = before + states + 1;
  std::copy_n(best, states, before);
  float top = std::accumulate(before, before + states, kImpossible, larger<float>);
  const float* row = p.scores;
  const auto score_of = [&](const NumberedArc& arc) { return larger(row[arc.score], kLowest) + arc.bias; };

  Index position = 0;
  for (; position < p.positions && p.marks[position] & kLive; ++position, row += p.classes, pointers += states) {
    const int32_t mark = p.marks[position];
    const NumberedArc* own = p.by_kind.arcs + p.by_kind.edges[mark >> kKindShift];
    const NumberedArc* end_of_own = p.by_kind.arcs + p.by_kind.edges[(mark >> kKindShift) + 1];
    if (mark & kFirst) {
      std::copy_n(p.first, states, before);
      top = 0;
    }
    Four tops = Four{} + kImpossible;
    float highest = kImpossible;
    for (Index state = 0; state < states;) {
      const NumberedArc& arc = own[state];
      if (arc.leads_four) {
        const Four scores = larger<Four>(four_at(before + arc.leaves) - top + score_of(arc), Four{} + kImpossible);
        four_at(after + state) = scores;
        tops = larger<Four>(scores, tops);
        *reinterpret_cast<FourPointers*>(pointers + state) = FourPointers{0, 1, 2, 3} + int16_t(arc.number);
        state += 4;
      } else {
        const float score = larger(before[arc.leaves] - top + score_of(arc), kImpossible);
        after[state] = score;
        highest = larger(score, highest);
        pointers[state++] = static_cast<int16_t>(arc.number);
      }
    }
    for (const NumberedArc* arc = own + states; arc < end_of_own; ++arc) {
      const float score = before[arc->leaves] - top + score_of(*arc);
      const int32_t wins = -(score > after[arc->enters]);  // all bits or none, since a branch here would be a guess
      pointers[arc->enters] = static_cast<int16_t>((arc->number & wins) | (pointers[arc->enters] & ~wins));
      after[arc->enters] = larger(score, after[arc->enters]);
      highest = larger(score, highest);
    }
    if (mark & kLast) {
      Index end = 0;
      for (Index state = 1; state < states; ++state) {
        end = after[state] + p.last[state] > after[end] + p.last[end] ? state : end;
      }
      std::fill_n(pointers, states, int16_t(pointers[end]));
    }
    top = larger(larger(larger(tops[0], tops[1]), larger(tops[2], tops[3])), highest);
    std::swap(before, after);
  }
  std::fill_n(pointers, (p.positions - position) * states, kNoArc);
  for (Index state = 0; state < states; ++state) best[state] = larger(before[state] - top, kImpossible);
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
