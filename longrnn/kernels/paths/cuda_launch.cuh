// Fits the sweeps to the card at hand, and launches them. Each function gives the first error.
#pragma once

#include <algorithm>

#include "cuda_blocks.cuh"

namespace longrnn {

inline int parts(Index count, int size) { return (count + size - 1) / size; }

template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes, cudaStream_t stream,
                   Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

inline cudaError_t launch_sum_forward(const Forward& p, int threads, cudaStream_t stream) {
  const auto kernel = threads <= kFewThreads ? sum_forward<kFewThreads> : sum_forward<kMostThreads>;
  return launch(kernel, p.lanes, threads, lane_shared_bytes(p.states), stream, p);
}

inline cudaError_t launch_sum_backward(const Backward& p, int threads, cudaStream_t stream) {
  const auto kernel = threads <= kFewThreads ? sum_backward<kFewThreads> : sum_backward<kMostThreads>;
  if (const auto error = launch(kernel, p.lanes, threads, lane_shared_bytes(p.states), stream, p)) return error;
  const Index scores = Index(p.positions) * (p.lanes / p.copies) * p.classes;
  return launch(sum_flows, parts(scores, kFewThreads), kFewThreads, 0, stream, p);
}

// Choose how many rows of a matrix, and how many positions' arcs, share the memory of a block of threads.
inline void fit_transfer(Blocks& p, int shared_bytes) {
  constexpr int kMostRows = 2 * kWarp, kMostTile = 32, kTileBytes = 5 << 10;
  p.tile = std::clamp<int>(kTileBytes / (p.most_arcs * sizeof(StagedArc)), 1, kMostTile);
  p.rows = std::min(p.states, kMostRows);
  while (p.rows > 1 && transfer_shared_bytes(p) > shared_bytes) --p.rows;
}

// Find the forward variables that enter each block and, for the sums, the `endings`.
inline cudaError_t launch_spread(Blocks p, bool best, cudaStream_t stream) {
  int device, most_bytes;
  if (const auto error = cudaGetDevice(&device)) return error;
  if (const auto error = cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device))
    return error;
  fit_transfer(p, most_bytes);
  const auto matrices = best ? transfer<true> : transfer<false>;
  if (const auto error = cudaFuncSetAttribute(matrices, cudaFuncAttributeMaxDynamicSharedMemorySize, most_bytes))
    return error;
  const dim3 grid(p.blocks, parts(p.states, p.rows));
  if (const auto error = launch(matrices, grid, parts(p.rows, kWarp) * kWarp, transfer_shared_bytes(p), stream, p))
    return error;

  const int bytes = lane_shared_bytes(p.states);
  const int warps = parts(p.states, parts(p.states, kMostThreads / kWarp));
  if (const auto error = launch(best ? chain<true> : chain<false>, 1, warps * kWarp, bytes, stream, p)) return error;
  return best ? cudaSuccess : launch(chain_back, p.states, parts(p.states, kWarp) * kWarp, bytes, stream, p);
}

inline cudaError_t launch_best_forward(const Forward& p, int threads, const int32_t* leaves, int32_t* origins,
                                       int32_t* crossings, cudaStream_t stream) {
  const auto kernel = threads <= kFewThreads ? best_forward<kFewThreads> : best_forward<kMostThreads>;
  if (const auto error = launch(kernel, p.lanes, threads, lane_shared_bytes(p.states), stream, p)) return error;
  const Pointers pointers{p.lanes, p.positions, p.states, leaves, p.pointers};
  if (const auto error = launch(find_origins, parts(p.lanes * p.states, kWarp), kWarp, 0, stream, pointers, origins))
    return error;
  return launch(chain_origins, parts(p.states, kWarp), kWarp, 0, stream, pointers, origins, crossings);
}

inline cudaError_t launch_trace(const Pointers& p, const int32_t* ends, int32_t* arcs, cudaStream_t stream) {
  constexpr int kThreads = 8;  // each waits for memory at every step, and its warp with it
  return launch(trace, parts(p.blocks, kThreads), kThreads, 0, stream, p, ends, arcs);
}

inline cudaError_t launch_runs(const Path& path, int32_t* counts, Run* runs, int32_t* total, cudaStream_t stream) {
  const int warps = parts(segments_of(path), kWarp);
  if (const auto error = launch(count_runs, warps, kWarp, 0, stream, path, counts)) return error;
  return launch(write_runs, warps, kWarp, 0, stream, path, counts, runs, total);
}

}  // namespace longrnn
