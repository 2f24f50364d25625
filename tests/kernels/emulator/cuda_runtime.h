// Stands in for CUDA's header, so that the kernels' own source compiles for a CPU. Blocks run one after the other, but
// for those of a cluster or of a cooperative launch, which run together.
//
// The environment describes the card: EMULATED_PROCESSORS and EMULATED_SHARED_BYTES. EMULATED_FAULT makes each launch
// `crash`, `hang`, `fail`, or come out `wrong`.
#pragma once

#include <math.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "threads.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
// These turn `extern __shared__ float4 shared_memory[]` into a pointer to the running block's own.
#define __shared__ thread_local
#define shared_memory (*running_shared_memory)

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct uint3 {
  unsigned x, y, z;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorLaunchOutOfResources };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributeNonPortableClusterSizeAllowed };
enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative, cudaLaunchAttributeClusterDimension };
using cudaStream_t = struct Stream*;

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  union {
    int cooperative;
    uint3 clusterDim;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

namespace longrnn {
thread_local float4 (*running_shared_memory)[];
}

namespace emulator {

constexpr std::size_t kUsualSharedBytes = 49152;

// A thread counts the times that it has `passed`. Two counters are used in turn, or ThreadSanitizer would order a
// thread that is slow to leave a barrier after one that has already come to it again, and miss their race.
struct Barrier {
  std::atomic<unsigned> arrivals[2] = {};

  void wait(unsigned threads, unsigned& passed);
};

struct Warp {
  Barrier barrier;
  alignas(16) char offers[2][32][32];
};

struct Block {
  std::vector<float4> shared;
  std::vector<Warp> warps;
  Barrier barrier;
};

// Blocks that run together.
struct Crew {
  std::vector<Block> blocks;
  Barrier barrier;
};

struct Thread {
  uint3 index, block_index;
  Crew* crew;
  Block* block;
  unsigned passed_in_warp = 0, passed_in_block = 0, passed_in_crew = 0;
};

static std::mutex card;  // one launch at a time
static std::map<void*, std::size_t> allowed_shared_bytes;
static bool wrong;
static dim3 grid_size, block_size;
static thread_local Thread* running;

inline void become(Thread* thread) {
  running = thread;
  longrnn::running_shared_memory = reinterpret_cast<float4(*)[]>(thread->block->shared.data());
}

template <typename Condition>
void wait_until(Condition condition) {
  Thread* const self = running;
  while (!condition()) yield();
  become(self);
}

inline void Barrier::wait(unsigned threads, unsigned& passed) {
  std::atomic<unsigned>& counter = arrivals[passed % 2];
  const unsigned all = (passed++ / 2 + 1) * threads;
  counter.fetch_add(1, std::memory_order_acq_rel);
  wait_until([&] { return counter.load(std::memory_order_acquire) >= all; });
}

// Every thread of a warp offers a value, and gets a function from a thread's number in the warp to what that offered.
template <typename Value>
auto offered(const Value& value) {
  static_assert(sizeof(Value) <= 32);
  Warp& warp = running->block->warps[running->index.x / 32];
  auto* const offers = warp.offers[running->passed_in_warp % 2];
  std::memcpy(offers[running->index.x % 32], &value, sizeof(Value));
  warp.barrier.wait(32, running->passed_in_warp);
  return [offers](int number) {
    Value theirs;
    std::memcpy(&theirs, offers[number], sizeof(Value));
    return theirs;
  };
}

inline std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

inline int processors() { return std::stoi(setting("EMULATED_PROCESSORS", "6")); }
inline int shared_bytes() { return std::stoi(setting("EMULATED_SHARED_BYTES", "232448")); }

inline float exponential(float x) { return expf(x) * (wrong ? 1.001f : 1.0f); }

// Run `count` blocks from the one numbered `first`. Shared memory starts as NaN, and has only the size asked for.
inline void run_blocks(unsigned first, unsigned count, std::size_t bytes, const std::function<void()>& kernel) {
  Crew crew{std::vector<Block>(count)};
  for (Block& block : crew.blocks) {
    block.shared.resize((bytes + sizeof(float4) - 1) / sizeof(float4));
    if (bytes) std::memset(block.shared.data(), 0xff, bytes);
    block.warps = std::vector<Warp>((block_size.x + 31) / 32);
  }
  run_together(count * block_size.x, [&](int number) {
    const unsigned own = number / block_size.x, block = first + own;
    const uint3 place{block % grid_size.x, block / grid_size.x % grid_size.y, block / grid_size.x / grid_size.y};
    Thread thread{{number % block_size.x, 0, 0}, place, &crew, &crew.blocks[own]};
    become(&thread);
    kernel();
  });
}

}  // namespace emulator

#define threadIdx emulator::running->index
#define blockIdx emulator::running->block_index
#define expf emulator::exponential
#define __expf emulator::exponential

static const dim3 &gridDim = emulator::grid_size, &blockDim = emulator::block_size;

using std::max;
using std::min;

inline void __syncthreads() { emulator::running->block->barrier.wait(blockDim.x, emulator::running->passed_in_block); }
inline void __syncwarp(unsigned = ~0u) { emulator::offered(0); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

// All 32 threads must take part.
template <typename Value>
Value __shfl_sync(unsigned, Value value, int source) {
  return emulator::offered(value)(source % 32);
}

template <typename Value>
Value __shfl_xor_sync(unsigned mask, Value value, int flipped) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flipped);
}

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidValue ? "invalid argument" : "too many resources requested for launch";
}

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? emulator::processors() : emulator::shared_bytes();
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int bytes) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (bytes > emulator::shared_bytes()) return cudaErrorInvalidValue;
  const std::lock_guard lock(emulator::card);
  emulator::allowed_shared_bytes[reinterpret_cast<void*>(kernel)] = bytes;
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaOccupancyMaxActiveClusters(int* count, Kernel*, const cudaLaunchConfig_t* config) {
  *count = emulator::processors() / config->attrs->val.clusterDim.x;
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* bytes, int value, std::size_t count, cudaStream_t) {
  std::memset(bytes, value, count);
  return cudaSuccess;
}

// Refuses what a card would.
template <typename Kernel, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel* kernel, Arguments... arguments) {
  using namespace emulator;
  const std::lock_guard lock(card);
  const std::string fault = setting("EMULATED_FAULT", "");
  if (fault == "crash") std::abort();
  if (fault == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
  wrong = fault == "wrong";
  grid_size = config->gridDim;
  block_size = config->blockDim;
  const std::size_t bytes = config->dynamicSmemBytes;
  const std::size_t allowed = std::max(kUsualSharedBytes, allowed_shared_bytes[reinterpret_cast<void*>(kernel)]);
  const unsigned blocks = grid_size.x * grid_size.y * grid_size.z;
  unsigned together = 1;
  if (config->numAttrs)
    together = config->attrs->id == cudaLaunchAttributeCooperative ? blocks : config->attrs->val.clusterDim.x;
  if (fault == "fail" || bytes > allowed || block_size.x > 1024 || !blocks || together > processors())
    return cudaErrorInvalidValue;
  for (unsigned first = 0; first < blocks; first += together) run_blocks(first, together, bytes, [&] { kernel(arguments...); });
  return cudaSuccess;
}
