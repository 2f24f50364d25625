// Builds the recurrences once per instruction set, and lists those that this processor can run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "problem.h"

#define LONGRNN_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define LONGRNN_TARGET(features) \
  LONGRNN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define LONGRNN_END_TARGET LONGRNN_PRAGMA(clang attribute pop)
#else
#define LONGRNN_TARGET(features) LONGRNN_PRAGMA(GCC push_options) LONGRNN_PRAGMA(GCC target(features))
#define LONGRNN_END_TARGET LONGRNN_PRAGMA(GCC pop_options)
#endif

namespace longrnn {

struct alignas(64) Aligned {
  float values[16];
};

#if defined(__x86_64__)
LONGRNN_TARGET("avx512f,avx2,fma")
namespace avx512 {
constexpr const char* kName = "avx512";
constexpr int kWidth = 16, kRows = 6;
#include "recurrences.inc"
}  // namespace avx512
LONGRNN_END_TARGET

LONGRNN_TARGET("avx2,fma")
namespace avx2 {
constexpr const char* kName = "avx2";
constexpr int kWidth = 8, kRows = 3;
#include "recurrences.inc"
}  // namespace avx2
LONGRNN_END_TARGET
#endif

namespace baseline {
#if defined(__aarch64__)  // NEON is part of every 64-bit Arm processor, and has 32 registers
constexpr const char* kName = "neon";
constexpr int kWidth = 4, kRows = 5;
#else
constexpr const char* kName = "baseline";
constexpr int kWidth = 4, kRows = 2;
#endif
#include "recurrences.inc"
}  // namespace baseline

// Fastest first.
inline std::vector<Kernel> supported_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) kernels.push_back(avx512::kKernel);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) kernels.push_back(avx2::kKernel);
#endif
  kernels.push_back(baseline::kKernel);
  return kernels;
}

}  // namespace longrnn
