// Binds the CUDA recurrences to XLA's foreign function interface. cuda.py is the only caller.
#include "xla/ffi/api/ffi.h"

#include <string>

#include "launch.cuh"

namespace longrnn {
namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;
using Ids = ffi::Buffer<ffi::S32>;
using Flags = ffi::Buffer<ffi::PRED>;
using Weights = ffi::Buffer<LONGRNN_BFLOAT16 ? ffi::BF16 : ffi::F32>;

template <typename Buffer>
auto* data_or_null(const Buffer& buffer) {
  return buffer.element_count() ? buffer.typed_data() : nullptr;
}

Sequence sequence(const Flags& resets, const In& h, const In& c, bool reverse) {
  const auto shape = resets.dimensions();
  return {int(shape[0]), int(shape[1]), int(shape[2]), reverse, resets.typed_data(), h.typed_data(), c.typed_data()};
}

template <typename Problem>
ffi::Error start(const Problem& p, const In& h, cudaStream_t stream) {
  if (h.dimensions()[2] != kHidden) return ffi::Error::InvalidArgument("the LSTM kernel was built for another size");
  const cudaError_t error = launch(p, stream);
  if (!error) return ffi::Error::Success();
  return ffi::Error::Internal(std::string("the LSTM kernel could not be launched: ") + cudaGetErrorString(error));
}

ffi::Error start_forward(cudaStream_t stream, Flags resets, In h, In c, Weights weights, Ids ids, In addends,
                         Out outputs, Out gates, Out cells, Out last_h, Out last_c, Out leeway, bool reverse,
                         float tolerance, float saturated) {
  const Forward p{sequence(resets, h, c, reverse),
                  data_or_null(ids),
                  addends.dimensions()[0],
                  addends.typed_data(),
                  static_cast<const Quad*>(weights.untyped_data()),
                  outputs->typed_data(),
                  data_or_null(*gates),
                  data_or_null(*cells),
                  int(resets.dimensions()[0] / last_h->dimensions()[1]),
                  last_h->typed_data(),
                  last_c->typed_data(),
                  data_or_null(*leeway),
                  tolerance,
                  saturated};
  return start(p, h, stream);
}

// The two unnamed arguments share their memory with the first two results.
ffi::Error start_backward(cudaStream_t stream, Flags resets, In h, In c, Weights weights, In d_outputs, In d_last_h,
                          In d_last_c, In, In, Out gates, Out cells, Out d_first_h, Out d_first_c, bool reverse) {
  const Backward p{sequence(resets, h, c, reverse),
                   static_cast<const Quad*>(weights.untyped_data()),
                   d_outputs.typed_data(),
                   d_last_h.typed_data(),
                   d_last_c.typed_data(),
                   gates->typed_data(),
                   cells->typed_data(),
                   d_first_h->typed_data(),
                   d_first_c->typed_data()};
  return start(p, h, stream);
}

auto bind_sequence() {
  return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<Flags>().Arg<In>().Arg<In>().Arg<Weights>();
}

}  // namespace

// The handlers only launch, so XLA may record them in a CUDA graph.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_cuda_forward, start_forward,
                              bind_sequence()
                                  .Arg<Ids>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse").Attr<float>("tolerance").Attr<float>("saturated"),
                              {ffi::Traits::kCmdBufferCompatible});

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_cuda_backward, start_backward,
                              bind_sequence()
                                  .Arg<In>().Arg<In>().Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse"),
                              {ffi::Traits::kCmdBufferCompatible});
#pragma GCC visibility pop

}  // namespace longrnn
