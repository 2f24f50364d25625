// Shares a call's lanes out among groups of blocks on the card at hand, and launches them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "backward.cuh"
#include "forward.cuh"

#define LONGRNN_TRY(call) \
  if (const cudaError_t error = call) return error

namespace longrnn {

// Global memory for the exchange through the cache. A handler that is recorded in a graph must not allocate it.
struct Scratch {
  char* bytes;
  std::size_t size;
};

template <typename Layout, typename Problem>
class Launcher {
 public:
  Launcher(void (*kernel)(Problem, Groups), cudaStream_t stream) : kernel_(kernel) {
    config_.gridDim = dim3(kBlocks);
    config_.blockDim = dim3(kThreads);
    config_.stream = stream;
    config_.attrs = &attribute_;
    config_.numAttrs = kExchange != kNoExchange;
    if (kExchange == kThroughCluster) {
      attribute_.id = cudaLaunchAttributeClusterDimension;
      attribute_.val.clusterDim = {kBlocks, 1, 1};
    } else {  // a cooperative launch whose blocks cannot all run at once is refused, and so cannot hang
      attribute_.id = cudaLaunchAttributeCooperative;
      attribute_.val.cooperative = 1;
    }
  }

  cudaError_t launch(const Problem& p, Scratch scratch) {
    LONGRNN_TRY(fit_to_card());
    if (most_lanes_ < 1 || resident_ < 1) return cudaErrorLaunchOutOfResources;
    // A step takes least time with few lanes, so they are spread over as many groups as take no further wave.
    const int waves = divided_up(p.directions * divided_up(p.lanes, most_lanes_), resident_);
    const int lanes = divided_up(p.lanes, waves * resident_ / p.directions);
    const int count = p.directions * divided_up(p.lanes, lanes);
    const int at_once = std::min(count, kExchange == kThroughCache ? resident_ : kMostGridRows);
    const std::size_t counters = kExchange == kThroughCache ? at_once * kCounterStride * sizeof(unsigned) : 0;
    const std::size_t mailboxes = std::size_t(at_once) * lanes * Layout::Box::kGlobalLaneBytes;
    if (counters + mailboxes > scratch.size) return cudaErrorInvalidValue;
    config_.dynamicSmemBytes = kFixedBytes + lanes * kLaneBytes;
    for (int first = 0; first < count; first += at_once) {
      if (counters) LONGRNN_TRY(cudaMemsetAsync(scratch.bytes, 0, counters, config_.stream));
      config_.gridDim.y = std::min(at_once, count - first);
      const Groups groups{first, lanes, reinterpret_cast<unsigned*>(scratch.bytes), scratch.bytes + counters};
      LONGRNN_TRY(cudaLaunchKernelEx(&config_, kernel_, p, groups));
    }
    return cudaSuccess;
  }

 private:
  static constexpr int kFixedBytes = Layout::Matrix::kSharedBytes + Layout::Box::kFixedBytes;
  static constexpr int kLaneBytes = Layout::kOwnLaneBytes + Layout::Box::kSharedLaneBytes;
  static constexpr int kMostGridRows = 65535;

  // Find the most lanes that a group has room for, and the groups that run at once with a processor for each block.
  cudaError_t fit_to_card() {
    int device, processors, shared_bytes;
    LONGRNN_TRY(cudaGetDevice(&device));
    LONGRNN_TRY(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    LONGRNN_TRY(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    LONGRNN_TRY(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    most_lanes_ = std::min(kMostLanes, (shared_bytes - kFixedBytes) / kLaneBytes);
    resident_ = processors / kBlocks;
    if (kExchange != kThroughCluster) return cudaSuccess;
    LONGRNN_TRY(cudaFuncSetAttribute(kernel_, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    config_.dynamicSmemBytes = shared_bytes;
    return cudaOccupancyMaxActiveClusters(&resident_, kernel_, &config_);
  }

  void (*const kernel_)(Problem, Groups);
  cudaLaunchConfig_t config_{};
  cudaLaunchAttribute attribute_{};
  int most_lanes_ = 0, resident_ = 0;
};

inline cudaError_t launch(const Forward& p, Scratch scratch, cudaStream_t stream) {
  return Launcher<ForwardLayout, Forward>(forward, stream).launch(p, scratch);
}

inline cudaError_t launch(const Backward& p, Scratch scratch, cudaStream_t stream) {
  return Launcher<BackwardLayout, Backward>(backward, stream).launch(p, scratch);
}

}  // namespace longrnn
