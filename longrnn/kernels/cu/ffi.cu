// Binds the CUDA recurrences to XLA's foreign function interface. cuda.py is the only caller.
#include "launch.cuh"

// The compiler's pass for the device needs none of what follows, and XLA's header would take most of its time.
#ifndef __CUDA_ARCH__
#include <string>

#include "xla/ffi/api/ffi.h"

namespace longrnn {
namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;
using Ids = ffi::Buffer<ffi::S32>;
using Flags = ffi::Buffer<ffi::PRED>;

constexpr std::int64_t kMostRows = 1 << 30;  // so that three times as many are still an `Index`

template <typename Buffer>
auto* data_or_null(const Buffer& buffer) {
  return buffer.element_count() ? buffer.typed_data() : nullptr;
}

Sequence sequence(const Flags& resets, const In& weights, const In& h, bool reverse) {
  const auto shape = resets.dimensions();
  const int positions = shape[0], lanes = shape[1], directions = shape[2];
  return {positions, lanes, directions, reverse, resets.typed_data(), weights.typed_data(), h.typed_data()};
}

template <typename Problem>
ffi::Error start(const Problem& p, const In& weights, const In& scratch, cudaStream_t stream) {
  if (weights.dimensions()[1] != kHidden || weights.dimensions()[2] != kGates * kHidden)
    return ffi::Error::InvalidArgument("the CUDA kernel was built for another layer");
  if (std::int64_t{p.positions} * p.lanes * p.directions >= kMostRows)
    return ffi::Error::InvalidArgument("the window has too many positions for the CUDA kernel");
  const cudaError_t error = launch(p, {static_cast<char*>(scratch.untyped_data()), scratch.size_bytes()}, stream);
  if (!error) return ffi::Error::Success();
  return ffi::Error::Internal(std::string("the CUDA kernel could not be launched: ") + cudaGetErrorString(error));
}

ffi::Error start_forward(cudaStream_t stream, Flags resets, In weights, In h, In c, Ids ids, In addends, Out outputs,
                         Out gates, Out cells, Out last_h, Out last_c, Out leeway, Out scratch, bool reverse,
                         float tolerance, float saturated) {
  const Forward p{sequence(resets, weights, h, reverse),
                  c.typed_data(),
                  data_or_null(ids),
                  Index(addends.dimensions()[0]),
                  addends.typed_data(),
                  outputs->typed_data(),
                  data_or_null(*gates),
                  data_or_null(*cells),
                  int(resets.dimensions()[0] / last_h->dimensions()[1]),
                  last_h->typed_data(),
                  last_c->typed_data(),
                  data_or_null(*leeway),
                  tolerance,
                  saturated};
  return start(p, weights, *scratch, stream);
}

// The unnamed argument shares its memory with `cells`.
ffi::Error start_backward(cudaStream_t stream, Flags resets, In weights, In h, In d_outputs, In d_last_h, In d_last_c,
                          In gates, In, Out cells, Out d_gates, Out d_recurrent, Out d_bias, Out d_first_h,
                          Out d_first_c, Out scratch, bool reverse) {
  const Backward p{sequence(resets, weights, h, reverse),
                   d_outputs.typed_data(),
                   d_last_h.typed_data(),
                   d_last_c.typed_data(),
                   gates.typed_data(),
                   cells->typed_data(),
                   d_gates->typed_data(),
                   d_recurrent->typed_data(),
                   d_bias->typed_data(),
                   d_first_h->typed_data(),
                   d_first_c->typed_data()};
  return start(p, weights, *scratch, stream);
}

auto bind_sequence() {
  return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<Flags>().Arg<In>().Arg<In>();
}

}  // namespace

// The handlers only launch, so XLA may record them in a CUDA graph.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_cuda_forward, start_forward,
                              bind_sequence()
                                  .Arg<In>().Arg<Ids>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse").Attr<float>("tolerance").Attr<float>("saturated"),
                              {ffi::Traits::kCmdBufferCompatible});

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_cuda_backward, start_backward,
                              bind_sequence()
                                  .Arg<In>().Arg<In>().Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse"),
                              {ffi::Traits::kCmdBufferCompatible});
#pragma GCC visibility pop

}  // namespace longrnn
#endif
