// Binds the CPU's sweeps over an automaton's paths to XLA's foreign function interface. native_paths.py is the only
// caller.
//
// The handlers take their buffers as lists, in the order of the names here.
#include "xla/ffi/api/ffi.h"

#include <new>

#include "buffers.h"
#include "cpu_best.h"
#include "cpu_sums.h"

namespace longrnn {
namespace {

template <typename Work>
ffi::Error guarded(Work work) {
  try {
    work();
    return ffi::Error::Success();
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory in the kernel for paths");
  }
}

// Runs work(lane) for every lane, in `groups` tasks on XLA's pool, without blocking one of its threads. Lanes
// that share their scores are in one task.
template <typename Work>
ffi::Future for_lanes(ffi::ThreadPool& pool, const Problem& p, Index groups, Work work) {
  const auto first_of = [p, groups](Index group) { return p.lanes / p.copies * group / groups * p.copies; };
  ffi::CountDownPromise done(groups);
  ffi::Future future(done);
  for (Index group = 0; group < groups; ++group) {
    auto task = [=]() mutable {
      done.CountDown(guarded([&] {
        for (Index lane = first_of(group); lane < first_of(group + 1); ++lane) work(lane);
      }));
    };
    if (groups == 1) {
      task();
    } else {
      pool.Schedule(std::move(task));
    }
  }
  return future;
}

Problem problem_of(Buffer kinds, Buffer arcs, Buffer marks, Buffer scores, Buffer leaving, Buffer shares) {
  const Index lanes = marks.size(1);
  return {marks.size(0), lanes, scores.size(2), leaving.size(1),       shares.size(2),
          kinds,         arcs,  marks,          lanes / scores.size(1)};
}

ffi::Future start_sum_forward(ffi::ThreadPool pool, Arguments arguments, Results results, Index groups) {
  const auto [kinds, arcs, first, last, marks, gold, scores, entering] = buffers<8>(arguments);
  const auto [total, leaving, shares, closings] = buffers<4>(results);
  const Problem p = problem_of(kinds, arcs, marks, scores, leaving, shares);
  const Forward f{scores, first, last, entering, gold, total, leaving, shares, closings};
  return for_lanes(pool, p, groups, [=](Index lane) { forward_lane(p, f, lane); });
}

ffi::Future start_sum_backward(ffi::ThreadPool pool, Arguments arguments, Results results, Index groups) {
  const auto [kinds, arcs, marks, shares, closings, leaving, d_total, d_leaving] = buffers<8>(arguments);
  const auto [d_scores, d_entering] = buffers<2>(results);
  const Problem p = problem_of(kinds, arcs, marks, d_scores, leaving, shares);
  const Backward b{shares, closings, leaving, d_total, d_leaving, d_scores, d_entering};
  return for_lanes(pool, p, groups, [=](Index lane) { backward_lane(p, b, lane); });
}

ffi::Error start_link(Arguments arguments, Results results) {
  const auto [kinds, arcs, marks, shares, closings, entering] = buffers<6>(arguments);
  const auto [link] = buffers<1>(results);
  const Problem p{marks.size(0), 1, 0, link.size(0), shares.size(2), kinds, arcs, marks};
  return guarded([&, entering = entering, shares = shares, closings = closings, link = link] {
    link_lane(p, entering, shares, closings, link);
  });
}

ffi::Error start_best_forward(Arguments arguments, Results results) {
  const auto [edges, arcs, first, last, marks, scores, entering] = buffers<7>(arguments);
  const auto [leaving, pointers] = buffers<2>(results);
  const Viterbi p{marks.size(0), first.size(0), scores.size(1), {edges, arcs}, first, last, scores, marks};
  float* const best = leaving;
  std::copy_n<const float*>(entering, p.states, best);
  return guarded([&, pointers = pointers] { best_forward(p, best, pointers); });
}

ffi::Error start_trace(Arguments arguments, Results results) {
  const auto [leaves, pointers, ends] = buffers<3>(arguments);
  const auto [arcs, origins] = buffers<2>(results);
  int32_t* const states = origins;
  std::copy_n<const int32_t*>(ends, ends.size(0), states);
  trace({pointers.size(0), pointers.size(1), ends.size(0), leaves, pointers}, states, arcs);
  return ffi::Error::Success();
}

ffi::Error start_runs(Arguments arguments, Results results) {
  const auto [codes, classes, weights, marks] = buffers<4>(arguments);
  const auto [runs, total] = buffers<2>(results);
  const Path path{classes.size(0), codes, classes, weights, marks};
  Run* const first = runs;
  int32_t* const count = total;
  *count = 0;
  for (Index segment = 0; segment < segments_of(path); ++segment)
    *count += cut_into_runs(path, segment, first + *count);
  return ffi::Error::Success();
}

auto bind() { return ffi::Ffi::Bind().RemainingArgs().RemainingRets(); }
auto bind_lanes() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attr<Index>("groups");
}

}  // namespace

#define LONGRNN_HANDLER(name, binding) XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_paths_##name, start_##name, binding)

#pragma GCC visibility push(default)
LONGRNN_HANDLER(sum_forward, bind_lanes());
LONGRNN_HANDLER(sum_backward, bind_lanes());
LONGRNN_HANDLER(link, bind());
LONGRNN_HANDLER(best_forward, bind());
LONGRNN_HANDLER(trace, bind());
LONGRNN_HANDLER(runs, bind());
#pragma GCC visibility pop

}  // namespace longrnn
