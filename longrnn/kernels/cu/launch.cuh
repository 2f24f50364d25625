// Fits the recurrences to the card at hand, and launches them.
#pragma once

#include <algorithm>

#include "recurrences.cuh"

namespace longrnn {

struct Card {
  int processors, shared_bytes;
};

inline cudaError_t describe_card(Card& card) {
  int device;
  if (const auto error = cudaGetDevice(&device)) return error;
  if (const auto error = cudaDeviceGetAttribute(&card.processors, cudaDevAttrMultiProcessorCount, device)) return error;
  return cudaDeviceGetAttribute(&card.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
}

template <typename Product>
int tiles_in_shared_memory(const Card& card) {
  const int room = (card.shared_bytes - Product::kFixedBytes) / Product::kTileBytes;
  return std::clamp(room, 0, kTiles - Product::kHeldTiles);
}

// A step takes least time with one lane a block, so lanes share a block only once the processors run out. Blocks that
// read weights from the L2 cache at each step share its bandwidth, which about a third of the processors use up.
inline int lanes_per_block(const Sequence& p, const Card& card) {
  using Single = BackwardProduct<1>;
  const bool on_chip = Single::kHeldTiles + tiles_in_shared_memory<Single>(card) == kTiles;
  const int most_blocks = on_chip ? card.processors : card.processors / 3;
  const int most_lanes = BackwardProduct<4>::kFixedBytes <= card.shared_bytes ? 4 : 2;
  int lanes = 1;
  while (lanes < most_lanes && (p.lanes + lanes - 1) / lanes * p.directions > most_blocks) lanes *= 2;
  return lanes;
}

template <typename Product, typename Problem>
cudaError_t launch_kernel(void (*kernel)(Problem, int), const Problem& p, const Card& card, cudaStream_t stream) {
  const int shared_tiles = tiles_in_shared_memory<Product>(card);
  const int bytes = Product::kFixedBytes + shared_tiles * Product::kTileBytes;
  if (const auto error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)) return error;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3((p.lanes + Product::kLanes - 1) / Product::kLanes, p.directions);
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, p, shared_tiles);
}

template <int Lanes>
cudaError_t launch_with(const Forward& p, const Card& card, cudaStream_t stream) {
  if (p.leeway) return launch_kernel<ForwardProduct<Lanes, true>>(forward<Lanes, true>, p, card, stream);
  return launch_kernel<ForwardProduct<Lanes, false>>(forward<Lanes, false>, p, card, stream);
}

template <int Lanes>
cudaError_t launch_with(const Backward& p, const Card& card, cudaStream_t stream) {
  return launch_kernel<BackwardProduct<Lanes>>(backward<Lanes>, p, card, stream);
}

// Start a `Forward` or a `Backward` on the stream.
template <typename Problem>
cudaError_t launch(const Problem& p, cudaStream_t stream) {
  Card card;
  if (const auto error = describe_card(card)) return error;
  switch (lanes_per_block(p, card)) {
    case 1:
      return launch_with<1>(p, card, stream);
    case 2:
      return launch_with<2>(p, card, stream);
    default:
      return launch_with<4>(p, card, stream);
  }
}

}  // namespace longrnn
