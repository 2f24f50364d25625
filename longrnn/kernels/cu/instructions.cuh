// The instructions that CUDA C++ has no name for. All else in this folder is plain CUDA, so an emulation needs only its
// own form of this file. Those about clusters need compute capability 9.0, and the others 8.0.
#ifndef LONGRNN_INSTRUCTIONS
#define LONGRNN_INSTRUCTIONS

#include <cuda_runtime.h>

#include <cstdint>

namespace longrnn {

// Two floats rounded to 16 bits each, in one word. `Wide` means bfloat16, and otherwise they are float16.
template <bool Wide>
__device__ __forceinline__ unsigned packed(float2 values) {
  unsigned word;
  if constexpr (Wide) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values.y), "f"(values.x));
  else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values.y), "f"(values.x));
  return word;
}

template <bool Wide>
__device__ __forceinline__ float2 unpacked(unsigned word) {
  if constexpr (Wide) return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000u)};
  float2 values;
  asm("{ .reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
      : "=f"(values.x), "=f"(values.y)
      : "r"(word));
  return values;
}

// A warp adds the product of a 16 x 16 and a 16 x 8 matrix to `sums`. The layouts are those of PTX's mma.m16n8k16.
template <bool Wide>
__device__ __forceinline__ void mma(float4& sums, uint4 left, uint2 right) {
#define LONGRNN_MMA(TYPE)                                                                              \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "                          \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
               : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                \
               : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y))
  if constexpr (Wide) LONGRNN_MMA("bf16");
  else LONGRNN_MMA("f16");
#undef LONGRNN_MMA
}

__device__ __forceinline__ void prefetch(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

__device__ __forceinline__ unsigned shared_address(const void* shared) { return __cvta_generic_to_shared(shared); }

// Begin to copy 16 bytes, past the L1 cache.
__device__ __forceinline__ void start_copy(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global) : "memory");
}

__device__ __forceinline__ void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Count up, after all that this thread has written or has seen at a barrier.
__device__ __forceinline__ void count_arrival(unsigned* counter) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

__device__ __forceinline__ void await_arrivals(const unsigned* counter, unsigned count) {
  for (unsigned seen = count - 1; int(seen - count) < 0;)
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
}

// Counts the bytes that the blocks of a cluster send to this one, round after round. It lies in shared memory.
struct alignas(8) Receipts {
  std::uint64_t state;

  // One thread calls this, before a `sync_cluster`.
  __device__ __forceinline__ void open() {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(this)) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  // One thread calls this in each round, whether or not some of the bytes have come.
  __device__ __forceinline__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  __device__ __forceinline__ void await(unsigned round) const {
    for (unsigned done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(shared_address(this)), "r"(round % 2)
                   : "memory");
  }
};

__device__ __forceinline__ unsigned in_block(int block, const void* shared) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(shared)), "r"(block));
  return address;
}

// Write to the same place in the shared memory of a block of the cluster, and count that in its `receipts`.
template <typename Value>
__device__ __forceinline__ void send_to_block(int block, Value* shared, Value value, Receipts* receipts) {
  const unsigned place = in_block(block, shared), counter = in_block(block, receipts);
  const unsigned* const words = reinterpret_cast<const unsigned*>(&value);
  if constexpr (sizeof(Value) == 4)
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(place),
                 "r"(counter), "r"(words[0])
                 : "memory");
  else
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%2, %3}, [%1];" ::"r"(place),
                 "r"(counter), "r"(words[0]), "r"(words[1])
                 : "memory");
}

__device__ __forceinline__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

}  // namespace longrnn

#endif
