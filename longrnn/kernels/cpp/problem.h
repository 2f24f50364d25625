// What the kernels read and write. Arrays are row-major. `hidden` is a multiple of the vector width: the Python side
// pads it, and packs the weights.
//
// A layer's directions are interleaved in the arrays marked [position, lane, direction], so that their outputs need no
// joining. Those pointers are already offset to this direction.
#pragma once

#include <cstdint>

namespace longrnn {

using Index = std::int64_t;

// What a word of an operand holds: one float, two rows' bfloat16 numbers, or four rows' 8-bit integers.
enum class Words { kFloats, kHalves, kIntegers };

// The right operand of a product, cut into panels that are two vectors wide.
struct Matrix {
  Words words;
  Index depth, columns;  // in words; `columns` is a whole number of panels
  const float* panels;   // [panel, depth, 2 vectors]
  const float* units;    // of integers, [2, column]: the unit of a column's numbers, and their sum
};

enum class Cell { kLstm, kGru };

// An LSTM has the gates i, f, g, o, and a GRU has r, z, n. A GRU's c is its h, which so reaches the next step both
// through the gates and directly, as an LSTM's state does. Either saves four slots of `hidden` floats for each position.
struct Sequence {
  Cell cell;
  Index positions, lanes, directions, hidden, table_rows;
  bool reverse;
  const std::int32_t* ids;  // [position, lane]: the table's row that is added to the gates
  const bool* resets;       // [position, lane, direction]: zero the carry before this position
  const float* first_h;     // [lane, hidden]
  const float* first_c;     // [lane, hidden]

  Index gate_floats() const { return (cell == Cell::kGru ? 3 : 4) * hidden; }

  // The index of `lane` at the recurrence's `step`, in arrays without and with a direction axis.
  Index input_at(Index step, Index lane) const { return (reverse ? positions - 1 - step : step) * lanes + lane; }
  Index at(Index step, Index lane) const { return input_at(step, lane) * directions; }

  // The offset of a table row. Ids are clamped, as in JAX, so that a bad one reads no stray memory.
  Index row(Index step, Index lane) const {
    const Index id = ids[input_at(step, lane)];
    return (id < 0 ? 0 : id < table_rows ? id : table_rows - 1) * gate_floats();
  }
};

struct Forward : Sequence {
  Index features;
  const float* table;   // [table_rows, gate, hidden]
  const float* inputs;  // [position, lane, features]
  Matrix input_weights, hidden_weights;
  float* outputs;              // [position, lane, direction, hidden]
  float* slots;                // [position, lane, direction, 4, hidden]: what the backward pass needs; may be null
  float* cells;                // [position, lane, direction, hidden]; null if `slots` is
  Index block;                 // divides `positions`
  float* last_h;               // [block, lane, hidden]: what leaves each block, in the order of positions
  float* last_c;
  float* leeway;               // [block, 3, lane, hidden]: kept, below and above, as in types.py; may be null
  float tolerance, saturated;  // what `leeway` is measured by
};

// The slots become the cotangents of the gates before their nonlinearities: i, f, g, o for an LSTM. A GRU's n differs
// between its two products, so the order is the inputs' n, then r and z, and then the recurrent n.
struct Backward : Sequence {
  Matrix transposed;       // the recurrent weights
  const float* d_outputs;  // [position, lane, direction, hidden]
  float* slots;            // in: as saved; out: see above
  float* cells;            // in: as saved; out: the h that each position started from
  float* d_h;              // [lane, hidden] in: the cotangent of the last carry; out: that of the first
  float* d_c;
};

// result = left @ weights + bias.
struct Linear {
  Index depth, columns;
  const float* left;  // [row, depth]
  Matrix weights;
  const float* bias;  // [weights.columns]; may be null
  float* result;      // [row, columns]
};

// product = left^T right, which is how a weight matrix gets its gradient.
struct Outer {
  bool in_halves;  // whether the operands are rounded to bfloat16
  Index depth, rows, columns;
  Index left_stride, right_stride, product_stride;  // the last is a whole number of panels
  const float* left;                                // [depth, rows]
  const float* right;                               // [depth, columns]
  float* product;                                   // [rows, columns]
};

// Each row's loss, times its weight, and the gradient of their sum. A target that is no class is not scored.
struct CrossEntropy {
  Index classes;
  float smoothing;              // the share of each target that is spread over all classes
  const float* scores;          // [row, class]
  const std::int32_t* targets;  // [row]
  const float* weights;         // [row]
  float* losses;                // [row]
  float* d_scores;              // [row, class]
};

// A linear recurrence. Complex numbers are all real parts and then all imaginary ones. Gated addends are all logits of
// the share that is kept, and then all values. Neither that form nor the maximum has factors.
enum class Form { kReal, kComplex, kGated, kMaximum };

struct Scan {
  Form form;
  Index positions, lanes, units;  // the last is a whole number of vectors
  bool constant;                  // whether one row of factors serves all positions and lanes
  const bool* resets;             // [position, lane]
  const float* factors;           // [position, lane, state]
  const float* addends;           // [position, lane, state or gates]
  const float* carry;             // [lane, state]
  float* states;                  // [position, lane, state]
};

struct ScanBackward : Scan {
  const float* d_states;
  float* d_factors;  // of constant ones, each lane's sum
  float *d_addends, *d_carry;
};

// How an instruction set multiplies 8-bit integers. With kPairs, the sizes of the two weights in each half of a word
// must add up to at most 128, or a 16-bit sum would saturate. kPlain is slower than floats, and serves as a reference.
enum class Integers { kNone, kPlain, kPairs, kDot };

// Whether it multiplies bfloat16 numbers. AMD's processors take two for the price of one float. Intel's vector units
// take as long as for two.
enum class Halves { kNone, kSlow, kFast };

// One instruction set's build. Each function does the part [begin, end) of its work: lanes for a recurrence, panels
// of columns for `outer`, all lanes' vectors of units for a scan, and otherwise rows.
struct Kernel {
  const char* name;
  int width;
  Integers integers;
  Halves halves;
  void (*forward)(const Forward&, Index begin, Index end);
  void (*backward)(const Backward&, Index begin, Index end, float* d_table);
  void (*linear)(const Linear&, Index begin, Index end);
  void (*outer)(const Outer&, Index begin, Index end);
  void (*cross_entropy)(const CrossEntropy&, Index begin, Index end);
  void (*scan)(const Scan&, Index begin, Index end);
  void (*scan_backward)(const ScanBackward&, Index begin, Index end);
};

}  // namespace longrnn
