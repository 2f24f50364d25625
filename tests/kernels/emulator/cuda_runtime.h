// Stands in for CUDA's header, so that the kernel's own source compiles for a CPU: a std::thread for each thread of a
// block, and a barrier for __syncthreads. Blocks run one after the other.
//
// The environment describes the card: EMULATED_PROCESSORS and EMULATED_SHARED_BYTES. EMULATED_FAULT makes each launch
// `crash`, `hang`, `fail`, or come out `wrong`.
#pragma once

#include <math.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) float4 {
  float x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct uint3 {
  unsigned x, y, z;
};

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

static thread_local uint3 threadIdx, blockIdx;

namespace emulator {

constexpr std::size_t kMostSharedBytes = 232448, kUsualSharedBytes = 49152;

static std::mutex card;  // one launch at a time
// std::barrier spins, which is very slow with more threads than cores. Two are used in turn, or ThreadSanitizer would
// order a thread that is slow to leave a barrier after one that has already come to it again, and miss their race.
static pthread_barrier_t block_barriers[2];
static thread_local unsigned barriers_passed;
static std::map<void*, std::size_t> allowed_shared_bytes;
static bool wrong;

inline std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

inline int shared_bytes() { return std::stoi(setting("EMULATED_SHARED_BYTES", "232448")); }

inline float exponential(float x) { return expf(x) * (wrong ? 1.001f : 1.0f); }

}  // namespace emulator

#define expf emulator::exponential

namespace longrnn {
float4 shared_memory[emulator::kMostSharedBytes / sizeof(float4)];
}

inline void __syncthreads() { pthread_barrier_wait(&emulator::block_barriers[emulator::barriers_passed++ % 2]); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const bool processors = attribute == cudaDevAttrMultiProcessorCount;
  *value = processors ? std::stoi(emulator::setting("EMULATED_PROCESSORS", "6")) : emulator::shared_bytes();
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  if (bytes > emulator::shared_bytes()) return cudaErrorInvalidValue;
  const std::lock_guard lock(emulator::card);
  emulator::allowed_shared_bytes[reinterpret_cast<void*>(kernel)] = bytes;
  return cudaSuccess;
}

// Refuses what a card would. Shared memory starts as NaN, and what was not asked for is out of bounds.
template <typename Kernel, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel* kernel, Arguments... arguments) {
  using namespace emulator;
  const std::lock_guard lock(card);
  const std::string fault = setting("EMULATED_FAULT", "");
  if (fault == "crash") std::abort();
  if (fault == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
  wrong = fault == "wrong";
  const std::size_t bytes = config->dynamicSmemBytes;
  const std::size_t allowed = std::max(kUsualSharedBytes, allowed_shared_bytes[reinterpret_cast<void*>(kernel)]);
  const dim3 grid = config->gridDim;
  if (fault == "fail" || bytes > allowed || config->blockDim.x > 1024 || !grid.x || !grid.y) return cudaErrorInvalidValue;

  float4* const unused = longrnn::shared_memory + bytes / sizeof(float4);
  ASAN_POISON_MEMORY_REGION(unused, kMostSharedBytes - bytes);
  for (auto& barrier : block_barriers) pthread_barrier_init(&barrier, nullptr, config->blockDim.x);
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < config->blockDim.x; ++thread)
    threads.emplace_back([&, thread] {
      threadIdx = {thread, 0, 0};
      for (unsigned block = 0; block < grid.x * grid.y; ++block) {
        blockIdx = {block % grid.x, block / grid.x, 0};
        if (!thread) std::fill(longrnn::shared_memory, unused, float4{NAN, NAN, NAN, NAN});
        __syncthreads();
        kernel(arguments...);
        __syncthreads();
      }
    });
  threads.clear();
  for (auto& barrier : block_barriers) pthread_barrier_destroy(&barrier);
  ASAN_UNPOISON_MEMORY_REGION(unused, kMostSharedBytes - bytes);
  return cudaSuccess;
}

#ifdef XLA_FFI_API_FFI_H_
// A CPU has no stream to give.
template <>
struct xla::ffi::CtxDecoding<xla::ffi::PlatformStream<cudaStream_t>> {
  using Type = cudaStream_t;

  template <typename... Context>
  static std::optional<Type> Decode(Context&&...) {
    return Type{};
  }
};
#endif
