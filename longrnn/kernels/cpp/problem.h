// What one direction's recurrences read and write. Arrays are row-major, with gates in the order i, f, g, o.
// `hidden` is a multiple of the vector width: native.py pads it and packs the weights.
//
// A layer's directions are interleaved in the arrays marked [position, lane, direction], so that their outputs need no
// joining. Those pointers are already offset to this direction.
#pragma once

#include <cstdint>

namespace longrnn {

using Index = std::int64_t;

struct Sequence {
  Index positions, lanes, directions, hidden, table_rows;
  bool reverse;
  const std::int32_t* ids;  // [position, lane]: the table's row that is added to the gates
  const bool* resets;       // [position, lane, direction]: zero the carry before this position
  const float* first_h;     // [lane, hidden]
  const float* first_c;     // [lane, hidden]

  // The index of `lane` at the recurrence's `step`, in arrays without and with a direction axis.
  Index input_at(Index step, Index lane) const { return (reverse ? positions - 1 - step : step) * lanes + lane; }
  Index at(Index step, Index lane) const { return input_at(step, lane) * directions; }

  // The offset of a table row. Ids are clamped, as in JAX, so that a bad one reads no stray memory.
  Index row(Index step, Index lane) const {
    const Index id = ids[input_at(step, lane)];
    return (id < 0 ? 0 : id < table_rows ? id : table_rows - 1) * 4 * hidden;
  }
};

struct Forward : Sequence {
  Index features;
  const float* table;          // [table_rows, 4 hidden]
  const float* inputs;         // [position, lane, features]
  const float* input_panels;   // [hidden / width, features, gate, width]
  const float* hidden_panels;  // [hidden / width, hidden, gate, width]
  float* outputs;              // [position, lane, direction, hidden]
  float* gates;                // [position, lane, direction, 4 hidden] after their nonlinearities; may be null
  float* cells;                // [position, lane, direction, hidden]; null if `gates` is
  Index block;                 // divides `positions`
  float* last_h;               // [block, lane, hidden]: what leaves each block, in the order of positions
  float* last_c;
  float* leeway;               // [block, 3, lane, hidden]: kept, below and above, as in types.py; may be null
  float tolerance, saturated;  // what `leeway` is measured by
};

struct Backward : Sequence {
  const float* panels;     // the recurrent weights transposed: [ceil(hidden / 4 width), 4 hidden, 4, width]
  const float* d_outputs;  // [position, lane, direction, hidden]
  float* gates;            // in: as saved; out: the cotangent of the gates before their nonlinearities
  float* cells;            // in: as saved; out: the h that each position started from
  float* d_h;              // [lane, hidden] in: the cotangent of the last carry; out: that of the first
  float* d_c;
};

// product = left^T right, which is how a weight matrix gets its gradient.
struct Outer {
  Index depth, directions, rows, columns;  // `columns` is a multiple of four vectors
  const float* left;                       // [depth, direction, rows]
  const float* right;                      // [depth, direction, columns]
  float* product;                          // [rows, columns]
};

// One instruction set's build. A recurrence runs lanes [begin, end) over all positions; `outer` fills those columns.
struct Kernel {
  const char* name;
  int width;
  void (*forward)(const Forward&, Index begin, Index end);
  void (*backward)(const Backward&, Index begin, Index end, float* d_table);
  void (*outer)(const Outer&, Index begin, Index end);
};

}  // namespace longrnn
