// Binds the CUDA sweeps over an automaton's paths to XLA's foreign function interface. cuda_paths.py is the only
// caller.
//
// The handlers take their buffers as lists, in the order of the names here. They only launch, so XLA may record them in
// a CUDA graph.
#include "xla/ffi/api/ffi.h"

#include <string>

#include "buffers.h"
#include "cuda_launch.cuh"

namespace longrnn {
namespace {

ffi::Error reported(cudaError_t error) {
  if (!error) return ffi::Error::Success();
  return ffi::Error::Internal(std::string("the kernel for paths could not be launched: ") + cudaGetErrorString(error));
}

// The marks are [position, lane], or [lane, position] if the lanes are `blocks` of one long lane.
Lanes lanes_of(Buffer seats, Buffer marks, Buffer scores, bool blocks, int states, int arcs) {
  const int positions = marks.size(blocks), lanes = marks.size(!blocks), copies = lanes / scores.size(!blocks);
  return {positions, lanes, copies, scores.size(2), states, arcs, blocks ? 1 : lanes, blocks ? positions : 1,
          seats,     marks};
}

ffi::Error start_sum_forward(cudaStream_t stream, Arguments arguments, Results results, bool blocks) {
  const auto [seats, permitted, first, last, marks, gold, scores, entering] = buffers<8>(arguments);
  const auto [total, leaving, record] = buffers<3>(results);
  const int states = first.size(0);
  const Lanes lanes = lanes_of(seats, marks, scores, blocks, states, record.size(2) - states);
  const Forward p{lanes, permitted, gold, scores, first, last, entering, total, leaving, record, nullptr};
  return reported(launch_sum_forward(p, seats.size(0), stream));
}

// The record that comes shares its memory with the one that goes.
ffi::Error start_sum_backward(cudaStream_t stream, Arguments arguments, Results results, bool blocks) {
  const auto [seats, class_edges, arcs_by_class, marks, leaving, d_total, d_leaving] = buffers<7>(arguments);
  const auto [d_scores, d_entering, record] = buffers<3>(results);
  const Lanes lanes = lanes_of(seats, marks, d_scores, blocks, leaving.size(1), arcs_by_class.size(0));
  const Backward p{lanes, leaving, d_total, d_leaving, class_edges, arcs_by_class, record, d_scores, d_entering};
  return reported(launch_sum_backward(p, seats.size(0), stream));
}

ffi::Error start_spread(cudaStream_t stream, Arguments arguments, Results results, bool best, int32_t most_arcs) {
  const auto [edges, arcs, first, last, marks, scores, entering] = buffers<7>(arguments);
  const auto [matrices, enterings, endings] = buffers<3>(results);
  const Blocks p{marks.size(0), marks.size(1), scores.size(2), first.size(0), most_arcs, 0,        0,
                 {edges, arcs}, marks,         scores,         first,         last,      entering, matrices,
                 enterings,     endings};
  return reported(launch_spread(p, best, stream));
}

ffi::Error start_best_forward(cudaStream_t stream, Arguments arguments, Results results) {
  const auto [seats, permitted, first, last, leaves, marks, scores, entering] = buffers<8>(arguments);
  const auto [pointers, origins, crossings] = buffers<3>(results);
  const Lanes lanes = lanes_of(seats, marks, scores, true, first.size(0), leaves.size(0));
  const Forward p{lanes, permitted, nullptr, scores, first, last, entering, nullptr, nullptr, nullptr, pointers};
  return reported(launch_best_forward(p, seats.size(0), leaves, origins, crossings, stream));
}

ffi::Error start_trace(cudaStream_t stream, Arguments arguments, Results results) {
  const auto [leaves, pointers, ends] = buffers<3>(arguments);
  const auto [arcs] = buffers<1>(results);
  const Pointers p{pointers.size(0), pointers.size(1), pointers.size(2), leaves, pointers};
  return reported(launch_trace(p, ends, arcs, stream));
}

ffi::Error start_runs(cudaStream_t stream, Arguments arguments, Results results) {
  const auto [codes, classes, weights, marks] = buffers<4>(arguments);
  const auto [runs, total, counts] = buffers<3>(results);
  return reported(launch_runs({classes.size(0), codes, classes, weights, marks}, counts, runs, total, stream));
}

auto bind() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().RemainingArgs().RemainingRets(); }

}  // namespace

#define LONGRNN_HANDLER(name, binding) \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_paths_##name, start_##name, binding, {ffi::Traits::kCmdBufferCompatible})

#pragma GCC visibility push(default)
LONGRNN_HANDLER(sum_forward, bind().Attr<bool>("blocks"));
LONGRNN_HANDLER(sum_backward, bind().Attr<bool>("blocks"));
LONGRNN_HANDLER(spread, bind().Attr<bool>("best").Attr<int32_t>("most_arcs"));
LONGRNN_HANDLER(best_forward, bind());
LONGRNN_HANDLER(trace, bind());
LONGRNN_HANDLER(runs, bind());
#pragma GCC visibility pop

}  // namespace longrnn
