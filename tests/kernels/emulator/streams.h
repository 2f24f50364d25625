// Lets a handler that asks XLA for a CUDA stream run on a CPU, which has none to give.
#pragma once

#include "cuda_runtime.h"
#include "xla/ffi/api/ffi.h"

template <>
struct xla::ffi::CtxDecoding<xla::ffi::PlatformStream<cudaStream_t>> {
  using Type = cudaStream_t;

  template <typename... Context>
  static std::optional<Type> Decode(Context&&...) {
    return Type{};
  }
};
