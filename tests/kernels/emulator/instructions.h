// The emulation's form of longrnn/kernels/cu/instructions.cuh, which it replaces by coming first.
#ifndef LONGRNN_INSTRUCTIONS
#define LONGRNN_INSTRUCTIONS

#include "cuda_runtime.h"

namespace emulator {

// The nearest bfloat16 or float16, with ties to even.
template <bool Wide>
unsigned rounded(float value) {
  const unsigned bits = __float_as_uint(value), sign = bits >> 16 & 0x8000;
  if (value != value) return 0x7fff;
  if (Wide) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  if (fabsf(value) < 0x1p-14f) return sign | unsigned(nearbyintf(fabsf(value) * 0x1p24f));
  const unsigned size = (bits & 0x7fffffff) - (112u << 23);
  return sign | std::min((size + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
}

template <bool Wide>
float widened(unsigned bits) {
  if (Wide) return __uint_as_float(bits << 16);
  const unsigned size = bits & 0x7fff;
  const float magnitude = size < 0x400    ? size * 0x1p-24f
                          : size < 0x7c00 ? __uint_as_float((size << 13) + (112u << 23))
                          : size > 0x7c00 ? NAN
                                          : INFINITY;
  return bits & 0x8000 ? -magnitude : magnitude;
}

}  // namespace emulator

namespace longrnn {

template <bool Wide>
unsigned packed(float2 values) {
  return emulator::rounded<Wide>(values.x) | emulator::rounded<Wide>(values.y) << 16;
}

template <bool Wide>
float2 unpacked(unsigned word) {
  return {emulator::widened<Wide>(word & 0xffff), emulator::widened<Wide>(word >> 16)};
}

// Thread 4g + t holds rows g and g + 8 of the left matrix and column g of the right one, at depths 2t, 2t + 1, 2t + 8
// and 2t + 9. Its sums are those of the same rows, in columns 2t and 2t + 1.
template <bool Wide>
void mma(float4& sums, uint4 left, uint2 right) {
  struct Fragments {
    uint4 left;
    uint2 right;
  };
  const auto dot = [](unsigned first, unsigned second) {
    const float2 a = unpacked<Wide>(first), b = unpacked<Wide>(second);
    return a.x * b.x + a.y * b.y;
  };
  const auto of = emulator::offered(Fragments{left, right});
  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  for (int t = 0; t < 4; ++t) {
    const uint4 a = of(4 * row + t).left;
    const uint2 even = of(4 * column + t).right, odd = of(4 * column + 4 + t).right;
    sums.x += dot(a.x, even.x) + dot(a.z, even.y);
    sums.y += dot(a.x, odd.x) + dot(a.z, odd.y);
    sums.z += dot(a.y, even.x) + dot(a.w, even.y);
    sums.w += dot(a.y, odd.x) + dot(a.w, odd.y);
  }
}

// It reads, so that a sanitizer checks the address.
inline void prefetch(const void* global) {
#ifdef __SANITIZE_ADDRESS__
  (void)*static_cast<const volatile char*>(global);
#endif
}

inline void start_copy(void* shared, const void* global) { *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global); }
inline void finish_copies() {}

inline void count_arrival(unsigned* counter) { std::atomic_ref(*counter).fetch_add(1, std::memory_order_release); }

inline void await_arrivals(const unsigned* counter, unsigned count) {
  const std::atomic_ref arrivals(*const_cast<unsigned*>(counter));
  emulator::wait_until([&] { return arrivals.load(std::memory_order_acquire) >= count; });
}

// A round ends when it has been expected and all its bytes have come, in either order.
struct alignas(8) Receipts {
  std::atomic<std::int64_t> state;  // the rounds that have ended, times kRound, plus what the present one still lacks
  static constexpr std::int64_t kExpectation = 1 << 24, kRound = std::int64_t{1} << 32;

  void open() { state.store(kExpectation); }
  void expect(int bytes) { add(bytes - kExpectation); }

  void await(unsigned round) const {
    emulator::wait_until([&] { return state.load(std::memory_order_acquire) / kRound % 2 != round % 2; });
  }

  void add(std::int64_t change) {
    std::int64_t before = state.load(std::memory_order_relaxed), after;
    do after = (before + change) % kRound ? before + change : before + change + kRound + kExpectation;
    while (!state.compare_exchange_weak(before, after, std::memory_order_release, std::memory_order_relaxed));
  }
};

template <typename Value>
Value* in_block(int block, Value* shared) {
  const std::ptrdiff_t offset = reinterpret_cast<char*>(shared) - reinterpret_cast<char*>(shared_memory);
  return reinterpret_cast<Value*>(reinterpret_cast<char*>(emulator::running->crew->blocks.at(block).shared.data()) + offset);
}

template <typename Value>
void send_to_block(int block, Value* shared, Value value, Receipts* receipts) {
  *in_block(block, shared) = value;
  in_block(block, receipts)->add(-int(sizeof(Value)));
}

inline void sync_cluster() {
  emulator::Crew& crew = *emulator::running->crew;
  crew.barrier.wait(crew.blocks.size() * blockDim.x, emulator::running->passed_in_crew);
}

}  // namespace longrnn

#endif
