// How the blocks of a group pass values to each other, once in every step.
//
// In a cluster they write to each other's shared memory, and a receiver waits only for its own bytes. Without clusters
// they write to global memory, meet at a counter, and copy from the L2 cache. A single block needs only a barrier.
// Rounds alternate between two buffers, so a block that is a round ahead overwrites nothing that is still being read.
#pragma once

#include "geometry.cuh"

namespace longrnn {

// Holds a row of `Stride` values for each lane, of which `Sent` arrive in a round. If it is `Common`, all the blocks
// are sent the same. All threads of the group must construct it, and then `post` and `receive` in turn.
template <typename Value, int Stride, int Sent, bool Common>
class Mailbox {
  static constexpr int kLaneBytes = Stride * sizeof(Value);
  static constexpr int kBoxes = Common ? 1 : kBlocks;
  static_assert(kLaneBytes % 16 == 0);

 public:
  static constexpr int kSharedLaneBytes = (kExchange == kThroughCluster ? 2 : 1) * kLaneBytes;
  static constexpr int kGlobalLaneBytes = kExchange == kThroughCache ? 2 * kBoxes * kLaneBytes : 0;
  static constexpr int kFixedBytes = 2 * sizeof(Receipts);

  // `shared` has room for kFixedBytes, and kSharedLaneBytes for each of the `lanes`.
  __device__ __forceinline__ Mailbox(char* shared, const Groups& groups, int lanes)
      : receipts_(reinterpret_cast<Receipts*>(shared)),
        own_(reinterpret_cast<Value*>(shared + kFixedBytes)),
        global_(reinterpret_cast<Value*>(groups.mailboxes + std::size_t{blockIdx.y} * groups.lanes * kGlobalLaneBytes)),
        counter_(groups.counters + blockIdx.y * kCounterStride),
        lanes_(lanes) {
    if constexpr (kExchange == kThroughCluster) {
      if (threadIdx.x < 2) receipts_[threadIdx.x].open();
      sync_cluster();
    }
  }

  __device__ __forceinline__ void send(int block, int lane, int index, Value value) const {
    const int place = lane * Stride + index;
    if constexpr (kExchange == kNoExchange) own_[place] = value;
    if constexpr (kExchange == kThroughCluster) send_to_block(block, own() + place, value, receipts_ + round_ % 2);
    if constexpr (kExchange == kThroughCache) global(block)[place] = value;
  }

  __device__ __forceinline__ void send_to_all(int lane, int index, Value value) const {
#pragma unroll
    for (int block = 0; block < (kExchange == kThroughCluster ? kBlocks : 1); ++block) send(block, lane, index, value);
  }

  // End this block's sending, with a barrier. What is written to global memory before this may delay the others.
  __device__ __forceinline__ void post() const {
    __syncthreads();
    if constexpr (kExchange == kThroughCluster)
      if (threadIdx.x == kThreads - 1) receipts_[round_ % 2].expect(lanes_ * Sent * sizeof(Value));
    if constexpr (kExchange == kThroughCache)
      if (threadIdx.x == kThreads - 1) count_arrival(counter_);
  }

  // Wait for all that the group has posted. It can be read until this block's next barrier.
  __device__ __forceinline__ const Value* receive() {
    Value* const received = own();
    if constexpr (kExchange == kThroughCluster) receipts_[round_ % 2].await(round_ / 2);
    if constexpr (kExchange == kThroughCache) {
      if (threadIdx.x == kThreads - 1) await_arrivals(counter_, (round_ + 1) * kBlocks);
      __syncthreads();
      const uint4* const source = reinterpret_cast<const uint4*>(global(blockIdx.x));
      // Blocks begin at different places, or all would ask the same part of the cache at once.
      const int count = lanes_ * (kLaneBytes / 16), first = count / 8 * blockIdx.x / kBlocks * 8;
      for (int at = threadIdx.x; at < count; at += kThreads) {
        const int place = at + first < count ? at + first : at + first - count;
        start_copy(reinterpret_cast<uint4*>(received) + place, source + place);
      }
      finish_copies();
      __syncthreads();
    }
    ++round_;
    return received;
  }

  // A block of a cluster must not end while what it has sent is on its way.
  __device__ __forceinline__ void close() const {
    if constexpr (kExchange == kThroughCluster) sync_cluster();
  }

 private:
  __device__ Value* own() const { return own_ + (kExchange == kThroughCluster ? round_ % 2 * lanes_ * Stride : 0); }
  __device__ Value* global(unsigned block) const {
    return global_ + (round_ % 2 * kBoxes + block % kBoxes) * lanes_ * Stride;
  }

  Receipts* const receipts_;
  Value* const own_;
  Value* const global_;
  unsigned* const counter_;
  const int lanes_;
  unsigned round_ = 0;
};

}  // namespace longrnn
