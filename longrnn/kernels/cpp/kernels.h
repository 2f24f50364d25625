// Builds the kernels once per instruction set, and lists those that this processor can run.
//
// A set's namespace gives kName, kWidth (floats in a vector), kRows (rows whose sums of two vectors fit in the
// registers) and kIntegerRows (the same for four vectors of integer sums). In its `integers`, each word of a vector is
// two 16-bit numbers, and `with_product` adds both of their products to the sum in that place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "problem.h"
#include "scratch.h"

#define LONGRNN_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define LONGRNN_TARGET(features) \
  LONGRNN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define LONGRNN_END_TARGET LONGRNN_PRAGMA(clang attribute pop)
#else
#define LONGRNN_TARGET(features) LONGRNN_PRAGMA(GCC push_options) LONGRNN_PRAGMA(GCC target(features))
#define LONGRNN_END_TARGET LONGRNN_PRAGMA(GCC pop_options)
#endif
#define LONGRNN_INLINE static inline __attribute__((always_inline))
#define LONGRNN_UNROLLED LONGRNN_PRAGMA(GCC unroll 16)

namespace longrnn {

#if defined(__x86_64__)
LONGRNN_TARGET("avx512f,avx2,fma")
namespace avx512 {
constexpr const char* kName = "avx512";
constexpr int kWidth = 16, kRows = 12, kIntegerRows = 6;
#include "vectors.inc"
}  // namespace avx512
LONGRNN_END_TARGET

LONGRNN_TARGET("avx512vnni,avx512f,avx2,fma")  // for this loop alone, so that the rest runs without VNNI
namespace avx512::integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  return (Ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)left, (__m512i)right);
}
#include "tiles.inc"
}  // namespace avx512::integers
LONGRNN_END_TARGET

LONGRNN_TARGET("avx512f,avx2,fma")
namespace avx512 {
#include "kernel.inc"
}  // namespace avx512
LONGRNN_END_TARGET

LONGRNN_TARGET("avx2,fma")
namespace avx2 {
constexpr const char* kName = "avx2";
constexpr int kWidth = 8, kRows = 6, kIntegerRows = 2;
#include "vectors.inc"
namespace integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  return sum + (Ints)_mm256_madd_epi16((__m256i)left, (__m256i)right);
}
#include "tiles.inc"
}  // namespace integers
#include "kernel.inc"
}  // namespace avx2
LONGRNN_END_TARGET
#endif

namespace baseline {
#if defined(__aarch64__)  // NEON is part of every 64-bit Arm processor, and has 32 registers
constexpr const char* kName = "neon";
constexpr int kWidth = 4, kRows = 10, kIntegerRows = 1;
#else
constexpr const char* kName = "baseline";
constexpr int kWidth = 4, kRows = 4, kIntegerRows = 1;
#endif
#include "vectors.inc"
namespace integers {  // the plain form, against which the others are tested
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  const Ints low = ((Ints)((Bits)left << 16) >> 16) * ((Ints)((Bits)right << 16) >> 16);
  return sum + low + ((Ints)left >> 16) * ((Ints)right >> 16);
}
#include "tiles.inc"
}  // namespace integers
#include "kernel.inc"
}  // namespace baseline

// Fastest first.
inline std::vector<Kernel> supported_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) {
    kernels.push_back(avx512::kKernel);
    kernels.back().integers = __builtin_cpu_supports("avx512vnni") ? Integers::kFast : Integers::kNone;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) kernels.push_back(avx2::kKernel);
#endif
  kernels.push_back(baseline::kKernel);
  kernels.back().integers = Integers::kSlow;
  return kernels;
}

}  // namespace longrnn
