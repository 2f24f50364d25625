// Builds the kernels once per instruction set, and lists those that this processor can run.
//
// A set's namespace gives kName, kWidth (floats in a vector), kRows (rows whose sums of two vectors fit in the
// registers), kIntegerRows (the same for four vectors of integer sums) and kIntegerZero (the byte that stands for zero in
// a left operand, since x86 multiplies unsigned bytes by signed ones). In its `integers`, each word of a vector is four
// bytes, and `with_product` adds their four products to the sum in that place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#if defined(__linux__)
#include <sys/auxv.h>
#endif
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
#define LONGRNN_METHOD inline __attribute__((always_inline))
#define LONGRNN_INLINE static LONGRNN_METHOD
#define LONGRNN_UNROLLED LONGRNN_PRAGMA(GCC unroll 16)

namespace longrnn {

#if defined(__x86_64__)
LONGRNN_TARGET("avx512f,avx2,fma")
namespace avx512 {
constexpr const char* kName = "avx512";
constexpr int kWidth = 16, kRows = 12, kIntegerRows = 6, kIntegerZero = 128;
#include "vectors.inc"
}  // namespace avx512
LONGRNN_END_TARGET

LONGRNN_TARGET("avx512vnni,avx512f,avx2,fma")  // for this loop alone, so that the rest runs without VNNI
namespace avx512::integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  return (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)left, (__m512i)right);
}
#include "tiles.inc"
}  // namespace avx512::integers
LONGRNN_END_TARGET

#if __has_include(<avx512bf16intrin.h>)
#define LONGRNN_HALVES  // for the next `kernel.inc` alone
LONGRNN_TARGET("avx512bf16,avx512bw,avx512f,avx2,fma")
namespace avx512::halves {
#include "halves.inc"
}  // namespace avx512::halves
LONGRNN_END_TARGET

inline bool has_halves() {
  unsigned features, unused;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & bit_AVX512BF16;
}
#else
inline bool has_halves() { return false; }
#endif

LONGRNN_TARGET("avx512f,avx2,fma")
namespace avx512 {
#include "kernel.inc"
}  // namespace avx512
LONGRNN_END_TARGET
#undef LONGRNN_HALVES

LONGRNN_TARGET("avx2,fma")
namespace avx2 {
constexpr const char* kName = "avx2";
constexpr int kWidth = 8, kRows = 6, kIntegerRows = 2, kIntegerZero = 128;
#include "vectors.inc"
namespace integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  return sum + (Ints)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)left, (__m256i)right), _mm256_set1_epi16(1));
}
#include "tiles.inc"
}  // namespace integers
#include "kernel.inc"
}  // namespace avx2
LONGRNN_END_TARGET
#endif

#if defined(__aarch64__)  // NEON is part of every 64-bit Arm processor, and has 32 registers
namespace neon {
constexpr const char* kName = "neon";
constexpr int kWidth = 4, kRows = 10, kIntegerRows = 5, kIntegerZero = 0;
#include "vectors.inc"
}  // namespace neon

#if defined(__clang__)
LONGRNN_TARGET("dotprod")
#else
LONGRNN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace neon::integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
#if defined(__clang__) && __clang_major__ < 16  // whose header has the intrinsic only if all code may use it
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
  return sum;
#else
  return (Ints)vdotq_s32((int32x4_t)sum, (int8x16_t)left, (int8x16_t)right);
#endif
}
#include "tiles.inc"
}  // namespace neon::integers
LONGRNN_END_TARGET

namespace neon {
#include "kernel.inc"
}  // namespace neon
#else
namespace baseline {
constexpr const char* kName = "baseline";
constexpr int kWidth = 4, kRows = 4, kIntegerRows = 1, kIntegerZero = 0;
#include "vectors.inc"
namespace integers {
typedef Ints Sum;
LONGRNN_INLINE Ints with_product(Ints sum, Vec left, Vec right) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += ((Ints)((Bits)left << shift) >> 24) * ((Ints)((Bits)right << shift) >> 24);
  return sum;
}
#include "tiles.inc"
}  // namespace integers
#include "kernel.inc"
}  // namespace baseline
#endif

// Fastest first.
inline std::vector<Kernel> supported_kernels() {
  std::vector<Kernel> kernels;
  const auto add = [&](Kernel kernel, bool has_integers, Integers integers, Halves halves = Halves::kNone) {
    kernel.integers = has_integers ? integers : Integers::kNone;
    kernel.halves = halves;
    kernels.push_back(kernel);
  };
#if defined(__x86_64__)
  const Halves halves = !has_halves() ? Halves::kNone : __builtin_cpu_is("amd") ? Halves::kFast : Halves::kSlow;
  if (__builtin_cpu_supports("avx512f"))
    add(avx512::kKernel, __builtin_cpu_supports("avx512vnni"), Integers::kDot, halves);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) add(avx2::kKernel, true, Integers::kPairs);
#endif
#if defined(__aarch64__) && defined(__linux__)
  add(neon::kKernel, getauxval(AT_HWCAP) & HWCAP_ASIMDDP, Integers::kDot);
#elif defined(__aarch64__) && defined(__APPLE__)
  add(neon::kKernel, true, Integers::kDot);
#elif defined(__aarch64__)
  add(neon::kKernel, false, Integers::kDot);
#else
  add(baseline::kKernel, true, Integers::kPlain);
#endif
  return kernels;
}

}  // namespace longrnn
