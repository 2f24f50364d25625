// The product of a few lanes' vectors with the recurrent weights, which a block of threads keeps on the chip.
//
// A block has a thread for each gate of each unit. Each thread owns 4 neighbouring columns of the matrix over
// kHidden / 4 rows, in tiles of 4 x 4, so that one read of 4 inputs serves 16 multiplications. Its first tiles stay in
// registers, the next in shared memory, and any others are read from the L2 cache at each step. The partial sums meet
// in shared memory and are added in a fixed order. There are no atomics, so the bits repeat.
//
// cuda.py sets LONGRNN_HIDDEN and LONGRNN_BFLOAT16: a library serves one padded size and one precision.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longrnn {

using Index = std::int64_t;

constexpr int kHidden = LONGRNN_HIDDEN;
constexpr int kGates = 4 * kHidden;
constexpr int kThreads = kGates;
constexpr int kTiles = kHidden / 16;  // that each thread owns
static_assert(kHidden % 16 == 0 && kThreads <= 1024, "cuda.py pads the hidden size, and refuses larger ones");

#if LONGRNN_BFLOAT16
// Four neighbouring weights, as they are stored.
struct alignas(8) Quad {
  unsigned first, second;
};

__device__ __forceinline__ float4 widened(Quad quad) {
  return {__uint_as_float(quad.first << 16), __uint_as_float(quad.first & 0xffff0000u),
          __uint_as_float(quad.second << 16), __uint_as_float(quad.second & 0xffff0000u)};
}

// The nearest bfloat16, with ties to even.
__device__ __forceinline__ float operand(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? value : __uint_as_float((bits + 0x7fffu + (bits >> 16 & 1)) & 0xffff0000u);
}
#else
using Quad = float4;
__device__ __forceinline__ float4 widened(Quad quad) { return quad; }
__device__ __forceinline__ float operand(float value) { return value; }
#endif

extern __shared__ float4 shared_memory[];

// The tiles that fit in a thread's registers beside each lane's sums and inputs, and `other` values.
constexpr int tiles_in_registers(int lanes, int other) {
  const int allotted = 65536 / ((kThreads + 127) / 128 * 128) / 8 * 8;  // in units of 4 warps and 8 registers
  const int tiles = ((allotted < 255 ? allotted : 255) - 8 * lanes - other) / 16;
  return tiles < 0 ? 0 : tiles < kTiles ? tiles : kTiles;
}

// `Lanes` vectors of `Inputs` floats, times a row-major matrix of 4 kHidden^2 weights.
template <int Inputs, int Lanes, int OtherRegisters>
class Product {
 public:
  static constexpr int kLanes = Lanes;
  static constexpr int kHeldTiles = tiles_in_registers(Lanes, OtherRegisters);
  // Shared memory holds the partial sums, the inputs, and then as many tiles as the card has room for.
  static constexpr int kFixedBytes = Lanes * (kThreads + Inputs / 4) * sizeof(float4);
  static constexpr int kTileBytes = 4 * kThreads * sizeof(Quad);

  // `matrices` has a matrix for each direction, and the block's is that of its place in the grid.
  __device__ __forceinline__ Product(const Quad* matrices, int shared_tiles)
      : matrices_(matrices), shared_tiles_(shared_tiles) {
    const Quad* const own = column();
#pragma unroll
    for (int row = 0; row < 4 * kHeldTiles; ++row) held_[row] = widened(own[row * kColumns]);
    for (int row = 0; row < 4 * shared_tiles; ++row) shared()[row * kThreads] = own[(4 * kHeldTiles + row) * kColumns];
  }

  __device__ __forceinline__ void set_input(int lane, int index, float value) const {
    reinterpret_cast<float*>(inputs())[lane * Inputs + index] = operand(value);
  }

  // All threads of the block must call this, between `set_input` and `output`.
  __device__ __forceinline__ void multiply() const {
    __syncthreads();
    float4 sums[Lanes] = {};
#pragma unroll
    for (int tile = 0; tile < kHeldTiles; ++tile) add_tile(sums, tile, held_ + 4 * tile);
    if constexpr (kHeldTiles < kTiles) {
      int tile = kHeldTiles;
#pragma unroll 1
      for (; tile < kHeldTiles + shared_tiles_; ++tile)
        add_stored_tile<kThreads>(sums, tile, shared() + 4 * (tile - kHeldTiles) * kThreads);
#pragma unroll 1
      for (; tile < kTiles; ++tile) add_stored_tile<kColumns>(sums, tile, column() + 4 * tile * kColumns);
    }
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) shared_memory[lane * kThreads + threadIdx.x] = sums[lane];
    __syncthreads();
  }

  __device__ __forceinline__ float output(int lane, int index) const {
    const float* const partial = reinterpret_cast<const float*>(shared_memory + lane * kThreads) + index;
    float total = partial[0];
#pragma unroll
    for (int part = 1; part < kParts; ++part) total += partial[part * kOutputs];
    return total;
  }

 private:
  static constexpr int kOutputs = kHidden * kGates / Inputs;
  static constexpr int kColumns = kOutputs / 4;       // of quads
  static constexpr int kParts = kThreads / kColumns;  // the threads that share an output

  __device__ __forceinline__ static int first_tile() { return threadIdx.x / kColumns * kTiles; }
  __device__ __forceinline__ static float4* inputs() { return shared_memory + Lanes * kThreads; }

  // This thread's first quad in shared memory, which no other thread reads.
  __device__ __forceinline__ static Quad* shared() {
    return reinterpret_cast<Quad*>(inputs() + Lanes * Inputs / 4) + threadIdx.x;
  }

  // This thread's first quad in the matrix.
  __device__ __forceinline__ const Quad* column() const {
    return matrices_ + ((blockIdx.y * Inputs + 4 * first_tile()) * kColumns + threadIdx.x % kColumns);
  }

  template <int Stride>
  __device__ __forceinline__ static void add_stored_tile(float4 (&sums)[Lanes], int tile, const Quad* stored) {
    float4 rows[4];
#pragma unroll
    for (int row = 0; row < 4; ++row) rows[row] = widened(stored[row * Stride]);
    add_tile(sums, tile, rows);
  }

  __device__ __forceinline__ static void add_tile(float4 (&sums)[Lanes], int tile, const float4* rows) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const float4 factors = inputs()[lane * Inputs / 4 + first_tile() + tile];
      add_row(sums[lane], factors.x, rows[0]);
      add_row(sums[lane], factors.y, rows[1]);
      add_row(sums[lane], factors.z, rows[2]);
      add_row(sums[lane], factors.w, rows[3]);
    }
  }

  __device__ __forceinline__ static void add_row(float4& sum, float factor, float4 row) {
    sum.x += factor * row.x;
    sum.y += factor * row.y;
    sum.z += factor * row.z;
    sum.w += factor * row.w;
  }

  const Quad* const matrices_;
  const int shared_tiles_;
  float4 held_[kHeldTiles ? 4 * kHeldTiles : 1];
};

}  // namespace longrnn
