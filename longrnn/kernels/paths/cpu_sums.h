// The logarithm of the sum over an automaton's paths on a CPU, and its gradient.
//
// Most states have one permitted arc into them, which costs an addition. Where arcs merge, the forward pass records
// each one's share, and the backward pass only hands on cotangents by those shares. A lane's shares follow each other
// without gaps, so that a position which has few touches little memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common.h"

namespace longrnn {

constexpr double kNegligible = -80;  // e to this power is near the smallest float

// A bundle stands for `count` alike arcs, from consecutive states to consecutive states. The count is even.
// Of the arcs that merge in one state, each has their number as its count.
struct Arc {
  int32_t leaves, enters, score;
  float bias;
  int32_t count;
};

typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

inline Pair& pair_at(double* values) { return *reinterpret_cast<Pair*>(values); }

// Where the arcs of a kind begin. Those that are alone in entering their state come first, in bundles and then singly.
// The others are sorted by the state that they enter.
struct Kind {
  int32_t bundled, lone, merging, end;

  Index shares() const { return end - merging; }
};

struct Problem {
  Index positions, lanes, classes, states, slots;
  const Kind* kinds;
  const Arc* arcs;
  const int32_t* marks;  // [position, lane]
  Index copies = 1;      // the neighbouring lanes that share their scores

  Index scores_at(Index position, Index lane) const { return (position * (lanes / copies) + lane / copies) * classes; }
};

// The logarithm of the sum of the exponentials, with each term's share of it.
inline double merge(const double* values, Index count, float* shares) {
  double top = values[0];
  for (Index i = 1; i < count; ++i) top = larger(top, values[i]);
  // Mostly one term counts, or none. That is found without a branch, which would often be guessed wrong.
  Index counting = 0;
  for (Index i = 0; i < count; ++i) {
    const int counts = !(values[i] <= top + kNegligible);
    shares[i] = counts;
    counting += counts;
  }
  if (counting < 2) return top;
  float sum = 0;
  for (Index i = 0; i < count; ++i) {
    const double below = values[i] - top;
    shares[i] = below < kNegligible ? 0.0f : below == 0 ? 1.0f : std::exp(static_cast<float>(below));
    sum += shares[i];
  }
  if (sum == 1) return top;
  for (Index i = 0; i < count; ++i) shares[i] /= sum;
  return top + std::log(sum);
}

struct Forward {
  const float *scores, *first, *last, *entering;
  const int32_t* gold;
  float *total, *leaving;
  float* shares;    // [lane, position * slot], of the merging arcs
  float* closings;  // [lane, position, state], of the paths that end before a reset
};

inline void forward_lane(const Problem& p, const Forward& f, Index lane) {
  std::vector<double> memory(2 * p.states + p.classes + p.slots);
  double *before = memory.data(), *after = before + p.states, *row = after + p.states, *terms = row + p.classes;
  for (Index s = 0; s < p.states; ++s) before[s] = widened(f.entering[lane * p.states + s]);
  double total = 0;
  const float* const own_scores = f.scores + p.scores_at(0, lane);
  const Index stride = p.scores_at(1, 0);
  float* shares = f.shares + lane * p.positions * p.slots;
  for (Index t = 0; t < p.positions; ++t) {
    const Index at = t * p.lanes + lane, own = lane * p.positions + t;
    const int32_t mark = p.marks[at];
    if (!(mark & kLive)) continue;
    if (mark & (kFirst | kReset)) {
      total += merge(before, p.states, f.closings + own * p.states);
      for (Index s = 0; s < p.states; ++s) before[s] = mark & kFirst ? widened(f.first[s]) : 0;
    }
    const float* scores = own_scores + t * stride;
    if (const int32_t gold = f.gold[at]; gold < 0) {
      std::copy_n(scores, p.classes, row);
    } else {
      std::fill_n(row, p.classes, kNever);
      row[gold] = scores[gold];
    }
    std::fill_n(after, p.states, kNever);
    const Kind kind = p.kinds[mark >> kKindShift];
    for (Index a = kind.bundled; a < kind.lone; ++a) {
      const Arc arc = p.arcs[a];
      const double score = row[arc.score] + arc.bias;
      for (Index i = 0; i < arc.count; i += 2) {
        pair_at(after + arc.enters + i) = pair_at(before + arc.leaves + i) + score;
      }
    }
    for (Index a = kind.lone; a < kind.merging; ++a) {
      after[p.arcs[a].enters] = before[p.arcs[a].leaves] + (row[p.arcs[a].score] + p.arcs[a].bias);
    }
    for (Index a = kind.merging; a < kind.end;) {
      const Arc* arcs = p.arcs + a;
      const Index count = arcs->count;
      for (Index i = 0; i < count; ++i) terms[i] = before[arcs[i].leaves] + (row[arcs[i].score] + arcs[i].bias);
      after[arcs->enters] = merge(terms, count, shares);
      shares += count;
      a += count;
    }
    if (mark & kLast) {
      for (Index s = 0; s < p.states; ++s) after[s] += widened(f.last[s]);
    }
    std::swap(before, after);
  }
  float* leaving = f.leaving + lane * p.states;
  const double rest = merge(before, p.states, leaving);
  for (Index s = 0; s < p.states; ++s) leaving[s] = rest == kNever ? 0 : narrowed(before[s] - rest);
  f.total[lane] = narrowed(total + rest);
}

struct Backward {
  const float *shares, *closings, *leaving, *d_total, *d_leaving;
  float *d_scores, *d_entering;
};

// The first of the lanes that share their scores writes the cotangents, and the others add to them.
inline void backward_lane(const Problem& p, const Backward& b, Index lane) {
  std::vector<double> memory(2 * p.states + p.classes);
  double *after = memory.data(), *before = after + p.states, *row = before + p.states;
  const float* d_leaving = b.d_leaving + lane * p.states;
  double d_rest = b.d_total[lane];
  for (Index s = 0; s < p.states; ++s) d_rest -= d_leaving[s];
  for (Index s = 0; s < p.states; ++s) after[s] = d_leaving[s] + d_rest * std::exp(b.leaving[lane * p.states + s]);
  float* const own_d_scores = b.d_scores + p.scores_at(0, lane);
  const Index stride = p.scores_at(1, 0);
  const bool adds = lane % p.copies;
  const float* shares = b.shares + lane * p.positions * p.slots;
  for (Index t = 0; t < p.positions; ++t) {
    const int32_t mark = p.marks[t * p.lanes + lane];
    shares += mark & kLive ? p.kinds[mark >> kKindShift].shares() : 0;
  }
  for (Index t = p.positions - 1; t >= 0; --t) {
    const Index at = t * p.lanes + lane, own = lane * p.positions + t;
    const int32_t mark = p.marks[at];
    std::fill_n(row, p.classes, 0.0);
    if (mark & kLive) {
      std::fill_n(before, p.states, 0.0);
      const Kind kind = p.kinds[mark >> kKindShift];
      shares -= kind.shares();
      for (Index a = kind.bundled; a < kind.lone; ++a) {
        const Arc arc = p.arcs[a];
        Pair flows{};
        for (Index i = 0; i < arc.count; i += 2) {
          pair_at(before + arc.leaves + i) += pair_at(after + arc.enters + i);
          flows += pair_at(after + arc.enters + i);
        }
        row[arc.score] += flows[0] + flows[1];
      }
      const auto pass = [&](Arc arc, double flow) {
        before[arc.leaves] += flow;
        row[arc.score] += flow;
      };
      for (Index a = kind.lone; a < kind.merging; ++a) pass(p.arcs[a], after[p.arcs[a].enters]);
      for (Index a = kind.merging; a < kind.end;) {
        const Index first = a, state = p.arcs[a].enters;
        double sum = 0;  // of rounded shares, which would otherwise lose or gain a little at every position
        for (; a < first + p.arcs[first].count; ++a) sum += shares[a - kind.merging];
        const double whole = after[state] / larger(0.5, sum);  // which is 0 or about 1
        for (Index i = first; i < a; ++i) pass(p.arcs[i], whole * shares[i - kind.merging]);
      }
      if (mark & (kFirst | kReset)) {
        for (Index s = 0; s < p.states; ++s) before[s] = b.d_total[lane] * b.closings[own * p.states + s];
      }
      std::swap(before, after);
    }
    float* const d_scores = own_d_scores + t * stride;
    for (Index c = 0; c < p.classes; ++c) d_scores[c] = adds ? d_scores[c] + float(row[c]) : float(row[c]);
  }
  std::copy_n(after, p.states, b.d_entering + lane * p.states);
}

// For each state, the probabilities of the states in which the paths to it entered the lane.
//
// Most states take over another's row as it is, so they hold pointers into a pool of rows. A state that no path reaches
// has a null pointer.
class Origins {
 public:
  Origins(Index states, const float* entering)
      : states_(states),
        width_((states + kAtOnce - 1) / kAtOnce * kAtOnce),
        pool_(kRowsOfState * states * width_),
        spare_(pool_.size()),
        rows_(states),
        next_(states) {
    for (Index s = 0; s < states; ++s) {
      double* row = new_row();
      row[s] = 1;
      rows_[s] = widened(entering[s]) == kNever ? nullptr : row;
    }
  }

  // The row of all paths together, if they end here with these shares for the states.
  const double* ended(const float* shares) {
    return mixed(states_, shares, [](Index s) { return s; });
  }

  void step(const Arc* arcs, Kind kind, const float* shares) {
    std::fill(next_.begin(), next_.end(), nullptr);
    for (Index a = kind.bundled; a < kind.lone; ++a) {
      std::copy_n(&rows_[arcs[a].leaves], arcs[a].count, &next_[arcs[a].enters]);
    }
    for (Index a = kind.lone; a < kind.merging; ++a) next_[arcs[a].enters] = rows_[arcs[a].leaves];
    for (Index a = kind.merging; a < kind.end;) {
      const Index first = a, state = arcs[a].enters;
      a += arcs[first].count;
      next_[state] = mixed(a - first, shares + first - kind.merging, [&](Index i) { return arcs[first + i].leaves; });
    }
    rows_.swap(next_);
  }

  bool needs_room() const { return used_ + states_ > kRowsOfState * states_; }

  void make_room() {
    pool_.swap(spare_);
    used_ = 0;
    for (const double*& row : rows_) row = row ? std::copy_n(row, width_, new_row()) - width_ : nullptr;
  }

  // A row with which all agree, if there is one. Later rows are mixtures of these, and so agree with it too.
  const double* common() const {
    const double* found = nullptr;
    for (const double* row : rows_) {
      found = found ? found : row;
      for (Index s = 0; row && s < states_; ++s) {
        if (std::abs(row[s] - found[s]) > kAgreement) return nullptr;
      }
    }
    return found;
  }

  const double* row(Index state) const { return rows_[state]; }

 private:
  static constexpr Index kRowsOfState = 4;
  static constexpr double kAgreement = 1e-7;
  static constexpr Index kAtOnce = 4;
  static constexpr float kLeastShare = 1e-16f;  // a million positions of less change nothing that kAgreement could see

  double* new_row() { return pool_.data() + width_ * used_++; }

  // sum = share * row, or with `Adds` sum += share * row. The compiler makes vectors of the inner loop.
  template <bool Adds>
  void weigh(double* __restrict sum, double share, const double* __restrict row) const {
    for (Index start = 0; start < width_; start += kAtOnce) {
      for (Index s = 0; s < kAtOnce; ++s) sum[start + s] = (Adds ? sum[start + s] : -0.0) + share * row[start + s];
    }
  }

  template <typename State>
  const double* mixed(Index count, const float* shares, State state_of) {
    const auto counts = [&](Index i) { return shares[i] > kLeastShare && rows_[state_of(i)]; };
    double sum = 0;
    Index terms = 0, last = 0;
    for (Index i = 0; i < count; ++i) {
      if (!counts(i)) continue;
      sum += shares[i];
      ++terms;
      last = i;
    }
    if (terms < 2) return terms ? rows_[state_of(last)] : nullptr;
    double* const mixture = new_row();
    weigh<false>(mixture, shares[last] / sum, rows_[state_of(last)]);
    for (Index i = 0; i < last; ++i) {
      if (counts(i)) weigh<true>(mixture, shares[i] / sum, rows_[state_of(i)]);
    }
    return mixture;
  }

  const Index states_, width_;
  std::vector<double> pool_, spare_;
  Index used_ = 0;
  std::vector<const double*> rows_, next_;
};

// link[state at the end, state at the start], from the record of one lane. It stops as soon as all rows agree.
inline void link_lane(const Problem& p, const float* entering, const float* shares, const float* closings,
                      float* link) {
  Origins origins(p.states, entering);
  const double* common = nullptr;
  for (Index t = 0; t < p.positions && p.marks[t] & kLive && !common; ++t) {
    if (p.marks[t] & kFirst) {
      common = origins.ended(closings + t * p.states);
      break;
    }
    const Kind kind = p.kinds[p.marks[t] >> kKindShift];
    origins.step(p.arcs, kind, shares);
    shares += kind.shares();
    if (origins.needs_room()) {
      origins.make_room();
      common = origins.common();
    }
  }
  for (Index end = 0; end < p.states; ++end) {
    const double* row = common ? common : origins.row(end);
    for (Index s = 0; s < p.states; ++s) link[end * p.states + s] = row ? row[s] : 0;
  }
}

}  // namespace longrnn
