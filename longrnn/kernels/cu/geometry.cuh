// How a layer is laid out on a card. cuda_layout.py chooses the LONGRNN_ macros, and a library serves one choice.
//
// A group of kBlocks blocks takes some lanes of one direction through a whole window. Each block owns kUnits units, and
// keeps their weights on the chip. Units beyond kHidden have no weights and no place in any array.
#pragma once

#include <cstdint>

#include "instructions.cuh"

namespace longrnn {

// The number of a row of an array. Arithmetic on 64 bits would take a third of a step's time.
using Index = unsigned;

enum Exchange { kNoExchange, kThroughCluster, kThroughCache };

__host__ __device__ constexpr int divided_up(int count, int size) { return (count + size - 1) / size; }

constexpr int kHidden = LONGRNN_HIDDEN;
constexpr int kGates = LONGRNN_GATES;  // 4 for an LSTM, and 3 for a GRU
constexpr bool kSplit = LONGRNN_SPLIT;  // whether operands have a high and a low half, for float32's accuracy
constexpr int kUnits = LONGRNN_UNITS;
constexpr int kWarps = LONGRNN_WARPS;
constexpr Exchange kExchange = Exchange(LONGRNN_EXCHANGE);

constexpr int kBlocks = divided_up(kHidden, kUnits);
constexpr int kThreads = 32 * kWarps;
constexpr int kPairs = kUnits / 2;  // a thread applies the gates of two neighbouring units at once
constexpr int kMostLanes = LONGRNN_LANES;
constexpr int kTurns = divided_up(kMostLanes * kPairs, kThreads);  // the pairs of a thread, in all lanes

static_assert(kUnits % 16 == 0 && (kBlocks == 1) == (kExchange == kNoExchange));

// Within its group.
__device__ __forceinline__ unsigned block_number() { return kBlocks > 1 ? blockIdx.x : 0; }

// The same word, which the compiler must now compute here and keep in a register. The whole warp must call this.
__device__ __forceinline__ unsigned pinned(unsigned word) { return __shfl_sync(~0u, word, threadIdx.x % 32); }

extern __shared__ float4 shared_memory[];

// The groups of one launch. Group n has direction n % directions, and the lanes from n / directions * lanes.
struct Groups {
  int first, lanes;
  unsigned* counters;  // through the cache: one for each group, kCounterStride apart, at zero
  char* mailboxes;     // through the cache: room for what the blocks send each other
};

constexpr int kCounterStride = 32;

}  // namespace longrnn
