// What the kernels of all instruction sets share: a thread's working memory, and fetching memory ahead of its use.
#pragma once

#include <algorithm>
#include <vector>

#include "problem.h"

namespace longrnn {

enum class Scratch { kInputs, kProjected, kStates, kSums, kCount };

// A thread keeps its buffers from call to call, so that no kernel waits for the allocator's lock or for fresh pages.
// Their size follows the width of a layer, and not its lanes or positions.
inline float* scratch(Scratch purpose, Index floats) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> buffers[static_cast<int>(Scratch::kCount)];
  std::vector<Line>& buffer = buffers[static_cast<int>(purpose)];
  const std::size_t lines = (floats + 15) / 16;
  if (buffer.size() < lines) buffer = std::vector<Line>(lines);
  return reinterpret_cast<float*>(buffer.data());
}

// Rows that will be needed after a product. The product asks for a few of their lines before each tile, so that they
// arrive while it multiplies: they are too short and too far apart for the processor to foresee.
class Upcoming {
 public:
  void add(const float* first, Index floats, Index stride, Index rows) {
    if (rows <= 0 || floats <= 0) return;
    parts_[count_++] = {first, floats, stride, rows};
    lines_ += rows * ((floats + kLine - 1) / kLine);
  }

  void spread_over(Index tiles) { lines_a_tile_ = (lines_ + tiles - 1) / std::max<Index>(1, tiles); }

  void fetch_some() {
    for (Index wanted = lines_a_tile_; wanted && current_ < count_;) {
      Part& part = parts_[current_];
      for (; wanted && at_ < part.floats; --wanted, at_ += kLine) __builtin_prefetch(part.first + at_, 0, 2);
      if (at_ < part.floats) return;
      at_ = 0;
      if (--part.rows) part.first += part.stride;
      else ++current_;
    }
  }

 private:
  static constexpr Index kLine = 16;
  struct Part {
    const float* first;
    Index floats, stride, rows;
  };
  Part parts_[4];
  int count_ = 0, current_ = 0;
  Index at_ = 0, lines_ = 0, lines_a_tile_ = 0;
};

}  // namespace longrnn
