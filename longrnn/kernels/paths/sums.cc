// The logarithm of the sum over an automaton's paths, and its gradient. native_paths.py is the only caller.
//
// A lane's forward variables are logarithms in double precision, so no state is ever lost to underflow, however far it
// falls behind. Most states have one permitted arc into them, which costs an addition. Where arcs merge, the forward
// pass records each one's share, and the backward pass only hands on cotangents by those shares.
#include "xla/ffi/api/ffi.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <new>
#include <vector>

namespace {

namespace ffi = xla::ffi;
using Index = std::int64_t;
using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using Out = ffi::ResultBuffer<ffi::F32>;

// As in labels/automaton.py.
constexpr int kLive = 1, kFirst = 2, kLast = 4, kReset = 8, kKindShift = 4;
constexpr float kImpossible = -1e30f;

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr double kNegligible = -80;  // e to this power is near the smallest float

struct Arc {
  std::int32_t leaves, enters, score;
};

// The arcs that a kind permits: first those that are alone in entering their state, then the others, sorted by state.
struct Kind {
  std::int32_t lone, merging, end;
};

struct Problem {
  Index positions, lanes, classes, states, slots;
  const Kind* kinds;
  const Arc* arcs;
  const std::int32_t* marks;  // [position, lane]
};

double widened(float value) { return value < kImpossible / 2 ? kNever : value; }
float narrowed(double value) { return value < kImpossible ? kImpossible : static_cast<float>(value); }

// The logarithm of the sum of the exponentials, with each term's share of it.
inline double merge(const double* values, Index count, float* shares) {
  double top = values[0];
  for (Index i = 1; i < count; ++i) top = values[i] <= top ? top : values[i];
  if (top == kNever) {
    std::fill_n(shares, count, 0.0f);
    return kNever;
  }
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
  const std::int32_t* gold;
  float *total, *leaving;
  float* shares;    // [lane, position, slot], of the merging arcs
  float* closings;  // [lane, position, state], of the paths that end before a reset
};

void forward_lane(const Problem& p, const Forward& f, Index lane) {
  std::vector<double> memory(2 * p.states + p.classes + p.slots);
  double *before = memory.data(), *after = before + p.states, *row = after + p.states, *terms = row + p.classes;
  for (Index s = 0; s < p.states; ++s) before[s] = widened(f.entering[lane * p.states + s]);
  double total = 0;
  for (Index t = 0; t < p.positions; ++t) {
    const Index at = t * p.lanes + lane, own = lane * p.positions + t;
    const std::int32_t mark = p.marks[at];
    if (!(mark & kLive)) continue;
    if (mark & (kFirst | kReset)) {
      total += merge(before, p.states, f.closings + own * p.states);
      for (Index s = 0; s < p.states; ++s) before[s] = mark & kFirst ? widened(f.first[s]) : 0;
    }
    const float* scores = f.scores + at * p.classes;
    if (const std::int32_t gold = f.gold[at]; gold < 0) {
      std::copy_n(scores, p.classes, row);
    } else {
      std::fill_n(row, p.classes, kNever);
      row[gold] = scores[gold];
    }
    std::fill_n(after, p.states, kNever);
    const Kind kind = p.kinds[mark >> kKindShift];
    for (Index a = kind.lone; a < kind.merging; ++a) {
      after[p.arcs[a].enters] = before[p.arcs[a].leaves] + row[p.arcs[a].score];
    }
    for (Index a = kind.merging; a < kind.end;) {
      const Index state = p.arcs[a].enters;
      float* shares = f.shares + own * p.slots + (a - kind.merging);
      Index count = 0;
      for (; a < kind.end && p.arcs[a].enters == state; ++a) {
        terms[count++] = before[p.arcs[a].leaves] + row[p.arcs[a].score];
      }
      after[state] = merge(terms, count, shares);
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

void backward_lane(const Problem& p, const Backward& b, Index lane) {
  std::vector<double> memory(2 * p.states + p.classes);
  double *after = memory.data(), *before = after + p.states, *row = before + p.states;
  const float* d_leaving = b.d_leaving + lane * p.states;
  double d_rest = b.d_total[lane];
  for (Index s = 0; s < p.states; ++s) d_rest -= d_leaving[s];
  for (Index s = 0; s < p.states; ++s) after[s] = d_leaving[s] + d_rest * std::exp(b.leaving[lane * p.states + s]);
  for (Index t = p.positions - 1; t >= 0; --t) {
    const Index at = t * p.lanes + lane, own = lane * p.positions + t;
    const std::int32_t mark = p.marks[at];
    std::fill_n(row, p.classes, 0.0);
    if (mark & kLive) {
      std::fill_n(before, p.states, 0.0);
      const Kind kind = p.kinds[mark >> kKindShift];
      const float* shares = b.shares + own * p.slots;
      const auto pass = [&](Arc arc, double flow) {
        before[arc.leaves] += flow;
        row[arc.score] += flow;
      };
      for (Index a = kind.lone; a < kind.merging; ++a) pass(p.arcs[a], after[p.arcs[a].enters]);
      for (Index a = kind.merging; a < kind.end;) {
        const Index first = a, state = p.arcs[a].enters;
        double sum = 0;  // of rounded shares, which would otherwise lose or gain a little at every position
        for (; a < kind.end && p.arcs[a].enters == state; ++a) sum += shares[a - kind.merging];
        if (sum == 0 || after[state] == 0) continue;
        const double whole = after[state] / sum;
        for (Index i = first; i < a; ++i) pass(p.arcs[i], whole * shares[i - kind.merging]);
      }
      if (mark & (kFirst | kReset)) {
        for (Index s = 0; s < p.states; ++s) before[s] = b.d_total[lane] * b.closings[own * p.states + s];
      }
      std::swap(before, after);
    }
    std::copy_n(row, p.classes, b.d_scores + at * p.classes);
  }
  std::copy_n(after, p.states, b.d_entering + lane * p.states);
}

// Runs work(lane) for every lane, in `groups` tasks on XLA's pool, without blocking one of its threads.
template <typename Work>
ffi::Future for_lanes(ffi::ThreadPool& pool, Index lanes, Index groups, Work work) {
  ffi::CountDownPromise done(groups);
  ffi::Future future(done);
  for (Index group = 0; group < groups; ++group) {
    pool.Schedule([=]() mutable {
      ffi::Error error = ffi::Error::Success();
      try {
        for (Index lane = lanes * group / groups; lane < lanes * (group + 1) / groups; ++lane) work(lane);
      } catch (const std::bad_alloc&) {
        error = ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory in the CRF's kernel");
      }
      done.CountDown(error);
    });
  }
  return future;
}

Problem problem(Ints kinds, Ints arcs, Ints marks, Index classes, Index states, Index slots) {
  return {marks.dimensions()[0], marks.dimensions()[1], classes, states, slots,
          reinterpret_cast<const Kind*>(kinds.typed_data()), reinterpret_cast<const Arc*>(arcs.typed_data()),
          marks.typed_data()};
}

ffi::Future forward(ffi::ThreadPool pool, Ints kinds, Ints arcs, Ints marks, Ints gold, Floats scores, Floats first,
                    Floats last, Floats entering, Out total, Out leaving, Out shares, Out closings, Index groups) {
  const Problem p = problem(kinds, arcs, marks, scores.dimensions()[2], first.dimensions()[0], shares->dimensions()[2]);
  const Forward f{scores.typed_data(), first.typed_data(),    last.typed_data(),    entering.typed_data(),
                  gold.typed_data(),   total->typed_data(),   leaving->typed_data(), shares->typed_data(),
                  closings->typed_data()};
  return for_lanes(pool, p.lanes, groups, [=](Index lane) { forward_lane(p, f, lane); });
}

ffi::Future backward(ffi::ThreadPool pool, Ints kinds, Ints arcs, Ints marks, Floats shares, Floats closings,
                     Floats leaving, Floats d_total, Floats d_leaving, Out d_scores, Out d_entering, Index groups) {
  const Problem p =
      problem(kinds, arcs, marks, d_scores->dimensions()[2], leaving.dimensions()[1], shares.dimensions()[2]);
  const Backward b{shares.typed_data(),    closings.typed_data(),  leaving.typed_data(),    d_total.typed_data(),
                   d_leaving.typed_data(), d_scores->typed_data(), d_entering->typed_data()};
  return for_lanes(pool, p.lanes, groups, [=](Index lane) { backward_lane(p, b, lane); });
}

auto bind() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Ints>().Arg<Ints>().Arg<Ints>(); }

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_paths_forward, forward,
                              bind().Arg<Ints>().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Floats>()
                                  .Ret<Floats>().Ret<Floats>().Ret<Floats>().Ret<Floats>().Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_paths_backward, backward,
                              bind().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Floats>()
                                  .Ret<Floats>().Ret<Floats>().Attr<Index>("groups"));
#pragma GCC visibility pop
