// The product of some lanes' vectors with a block's share of the recurrent weights, on tensor cores.
//
// The weights are rounded to 16 bits, and stay in registers for the whole window. If operands are split, what the
// rounding lost is a second 16-bit number, which for the weights lies in shared memory. Three products then give about
// float32's accuracy. Sums are floats, and are added in a fixed order, so the bits repeat in any lane.
#pragma once

#include <type_traits>

#include "geometry.cuh"

namespace longrnn {

// Two neighbouring numbers as operands: their high halves and, if they are split, their low halves.
using Operands = std::conditional_t<kSplit, uint2, unsigned>;

// A matrix of `Rows` x `Depth`. Operands are float16 or, if `Wide`, bfloat16, which has more range and fewer bits.
// With `Whole`, each sum is one warp's. Otherwise several warps may each give a part of it.
template <int Rows, int Depth, bool Wide, bool Whole>
class Product {
  static constexpr int kRowTiles = Rows / 16, kDepthTiles = Depth / 16;

  // A warp with several tiles of rows uses each input that it reads several times.
  static constexpr int row_warps(int warps) {
    const bool enough = Whole || kRowTiles >= 3 * warps || kWarps / warps * 2 > kDepthTiles;
    return enough || warps % 2 ? warps : row_warps(warps / 2);
  }

  static constexpr int kRowWarps = row_warps(kWarps);

 public:
  static constexpr int kParts = kWarps / kRowWarps;
  // Between lanes' inputs, in `Operands`. It is free of bank conflicts.
  static constexpr int kInputStride = Depth / 2 / 16 * 16 + 8;

 private:
  static constexpr int kOwnRows = divided_up(kRowTiles, kRowWarps), kOwnDepth = divided_up(kDepthTiles, kParts);
  static constexpr int kAtOnce = kOwnRows < 4 ? kOwnRows : 4;  // tiles of rows, whose sums the registers have room for
  static constexpr int kChains = kAtOnce < 3 && !kSplit ? 2 : 1;  // independent sums hide an instruction's latency
  static constexpr float kLowScale = 2048.0f;                     // keeps a low half normal

 public:
  static constexpr int kSharedBytes = kSplit ? kOwnRows * kOwnDepth * kThreads * sizeof(uint4) : 0;

  __device__ __forceinline__ static Operands operands(float2 values) {
    const unsigned high = packed<Wide>(values);
    const float2 rounded = unpacked<Wide>(high);
    return joined(high, packed<Wide>({(values.x - rounded.x) * kLowScale, (values.y - rounded.y) * kLowScale}));
  }

  // `weight(row, depth)` gives the matrix. `shared` has room for kSharedBytes.
  template <typename Weight>
  __device__ __forceinline__ Product(char* shared, Weight weight)
      : low_(reinterpret_cast<uint4*>(shared) + threadIdx.x) {
#pragma unroll
    for (int tile = 0; tile < kOwnRows * kOwnDepth; ++tile) {
      const int own_row = tile / kOwnDepth, own_depth = tile % kOwnDepth;
      const int row = 2 * pair_of(own_row), depth = depth_of(own_depth);
      Operands quarters[4] = {};
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const int first = depth + n / 2 * 2;
        if (has_rows(own_row) && has_depth(own_depth))
          quarters[n] = operands({weight(row + n % 2, first), weight(row + n % 2, first + 1)});
      }
      high_[tile] = {high(quarters[0]), high(quarters[1]), high(quarters[2]), high(quarters[3])};
      if constexpr (kSplit)
        low_[tile * kThreads] = {low(quarters[0]), low(quarters[1]), low(quarters[2]), low(quarters[3])};
      else  // or the compiler would read all the weights before it rounds any, and run out of registers
        high_[tile] = {pinned(high_[tile].x), pinned(high_[tile].y), pinned(high_[tile].z), pinned(high_[tile].w)};
      if (tile % 8 == 7) __syncthreads();  // for the same reason
    }
  }

  // Multiply `inputs[lane][kInputStride]`, and call `take(lane, part, pair, sums)` with the sums of each pair of rows.
  template <typename Take>
  __device__ __forceinline__ void multiply(const Operands* inputs, int lanes, Take take) const {
#pragma unroll 1
    for (int first_lane = 0; first_lane < lanes; first_lane += 8) {
      const Operands* const read = inputs + min(first_lane + int(threadIdx.x % 32 / 4), lanes - 1) * kInputStride;
      const int lane = first_lane + threadIdx.x % 4 * 2;
#pragma unroll
      for (int first = 0; first < kOwnRows; first += kAtOnce) {
        Sums sums[kAtOnce][kChains] = {};
#pragma unroll
        for (int own_depth = 0; own_depth < kOwnDepth; ++own_depth) {
          if (!has_depth(own_depth)) continue;
          const Four right = *reinterpret_cast<const Four*>(read + depth_of(own_depth) / 2);
#pragma unroll
          for (int n = 0; n < kAtOnce; ++n)
            if (first + n < kOwnRows) add(sums[n][own_depth % kChains], (first + n) * kOwnDepth + own_depth, right);
        }
#pragma unroll
        for (int n = 0; n < kAtOnce; ++n) {
          if (first + n >= kOwnRows || !has_rows(first + n)) continue;
          const float4 total = total_of(sums[n]);
          if (lane < lanes) take(lane, part(), pair_of(first + n), float2{total.x, total.z});
          if (lane + 1 < lanes) take(lane + 1, part(), pair_of(first + n), float2{total.y, total.w});
        }
      }
    }
  }

 private:
  struct alignas(2 * sizeof(Operands)) Four {
    Operands first, second;
  };

  struct Sums {
    float4 high, low;
  };

  __device__ static unsigned high(unsigned operands) { return operands; }
  __device__ static unsigned high(uint2 operands) { return operands.x; }
  __device__ static unsigned low(unsigned) { return 0; }
  __device__ static unsigned low(uint2 operands) { return operands.y; }

  __device__ static Operands joined(unsigned high, unsigned low) {
    const uint2 both{high, low};
    return *reinterpret_cast<const Operands*>(&both);
  }

  // Within a tile, rows and depths are permuted alike in all operands, so that those of a thread are neighbours.
  __device__ static unsigned part() { return kParts == 1 ? 0 : threadIdx.x / 32 / kRowWarps; }
  __device__ static unsigned row_tile(int own) { return threadIdx.x / 32 % kRowWarps * kOwnRows + own; }
  __device__ static unsigned depth_tile(int own) { return part() * kOwnDepth + own; }
  __device__ static unsigned pair_of(int own) { return 8 * row_tile(own) + threadIdx.x % 32 / 4; }
  __device__ static unsigned depth_of(int own) { return 16 * depth_tile(own) + threadIdx.x % 4 * 4; }
  __device__ static bool has_rows(int own) { return kRowTiles % kRowWarps == 0 || row_tile(own) < kRowTiles; }
  __device__ static bool has_depth(int own) { return kDepthTiles % kParts == 0 || depth_tile(own) < kDepthTiles; }

  __device__ __forceinline__ void add(Sums& sums, int tile, Four right) const {
    const uint2 right_high{high(right.first), high(right.second)};
    mma<Wide>(sums.high, high_[tile], right_high);
    if constexpr (kSplit) {
      mma<Wide>(sums.low, high_[tile], {low(right.first), low(right.second)});
      mma<Wide>(sums.low, low_[tile * kThreads], right_high);
    }
  }

  __device__ __forceinline__ static float4 total_of(const Sums (&chains)[kChains]) {
    const float4 first = chains[0].high;
    if constexpr (!kSplit && kChains == 1) return first;
    const float4 rest = kSplit ? chains[0].low : chains[kChains - 1].high;
    const float scale = kSplit ? 1.0f / kLowScale : 1.0f;
    return {first.x + scale * rest.x, first.y + scale * rest.y, first.z + scale * rest.z, first.w + scale * rest.w};
  }

  uint4 high_[kOwnRows * kOwnDepth];
  uint4* const low_;
};

// Add up the `Parts` of two rows' sums, which lie `Stride` apart.
template <int Parts, int Stride, typename Part>
__device__ __forceinline__ float2 summed(const Part* parts) {
  float2 total = parts[0];
#pragma unroll 16
  for (int part = 1; part < Parts; ++part) {
    const float2 next = parts[part * Stride];
    total.x += next.x;
    total.y += next.y;
  }
  return total;
}

}  // namespace longrnn
