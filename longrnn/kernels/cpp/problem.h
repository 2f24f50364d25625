// What the two LSTM recurrences read and write. Arrays are dense and row-major, with gates in the order i, f, g, o.
// `hidden` is a multiple of the vector width: native.py pads it and packs the weights.
#pragma once

#include <cstdint>

namespace longrnn {

using Index = std::int64_t;

struct Sequence {
  Index positions, lanes, hidden, table_rows;
  bool reverse;
  const std::int32_t* ids;  // [position, lane]: the table's row that is added to the gates
  const bool* resets;       // [position, lane]: zero the carry before this position
  const float* first_h;     // [lane, hidden]
  const float* first_c;     // [lane, hidden]

  // The index of `lane` in a [position, lane] array at the recurrence's `step`.
  Index at(Index step, Index lane) const { return (reverse ? positions - 1 - step : step) * lanes + lane; }

  // The offset of a table row. Ids are clamped, as in JAX, so that a bad one reads no stray memory.
  Index row(Index at) const {
    const Index id = ids[at];
    return (id < 0 ? 0 : id < table_rows ? id : table_rows - 1) * 4 * hidden;
  }
};

struct Forward : Sequence {
  Index features;
  const float* table;           // [table_rows, 4 hidden]
  const float* inputs;          // [position, lane, features]
  const float* input_panels;    // [hidden / width, features, gate, width]
  const float* hidden_panels;   // [hidden / width, hidden, gate, width]
  float* outputs;               // [position, lane, hidden]
  float* last_h;                // [lane, hidden]
  float* last_c;                // [lane, hidden]
  float* gates;                 // [position, lane, 4 hidden] after their nonlinearities; null without a backward pass
  float* cells;                 // [position, lane, hidden]; null without a backward pass
};

struct Backward : Sequence {
  const float* panels;     // the recurrent weights transposed: [ceil(hidden / 4 width), 4 hidden, 4, width]
  const float* d_outputs;  // [position, lane, hidden]
  float* gates;            // in: as saved; out: the cotangent of the gates before their nonlinearities
  float* cells;            // in: as saved; out: the h that each position started from
  float* d_h;              // [lane, hidden] in: the cotangent of the last carry; out: that of the first
  float* d_c;
};

// One instruction set's build of the recurrences. Each call runs lanes [begin, end) over all positions.
struct Kernel {
  const char* name;
  int width;
  void (*forward)(const Forward&, Index begin, Index end);
  void (*backward)(const Backward&, Index begin, Index end, float* d_table);
};

}  // namespace longrnn
