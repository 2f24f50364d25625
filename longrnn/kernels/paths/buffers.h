// A handler's arguments and results as plain pointers. Their types and shapes are the care of the Python that calls it.
#pragma once

#include <array>
#include <utility>

#include "xla/ffi/api/ffi.h"

namespace longrnn {

namespace ffi = xla::ffi;
using Arguments = ffi::RemainingArgs;
using Results = ffi::RemainingRets;

struct Buffer {
  ffi::AnyBuffer buffer;

  int size(int axis) const { return buffer.dimensions()[axis]; }

  // Null if it is empty.
  template <typename Element>
  operator Element*() const {
    return buffer.element_count() ? static_cast<Element*>(buffer.untyped_data()) : nullptr;
  }
};

inline Buffer buffer_at(const Arguments& list, int index) { return {*list.get<ffi::AnyBuffer>(index)}; }
inline Buffer buffer_at(const Results& list, int index) { return {**list.get<ffi::AnyBuffer>(index)}; }

template <typename List, std::size_t... Indices>
std::array<Buffer, sizeof...(Indices)> buffers(const List& list, std::index_sequence<Indices...>) {
  return {buffer_at(list, Indices)...};
}

template <std::size_t Count, typename List>
std::array<Buffer, Count> buffers(const List& list) {
  return buffers(list, std::make_index_sequence<Count>());
}

}  // namespace longrnn
