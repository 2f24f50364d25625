// A cell's two recurrences.
//
// Lanes never meet, so a thread takes its lanes through the whole window without a barrier, and a lane's bits do not
// depend on its neighbours.

constexpr Index kMostLanes = 48;  // at a time, so that a step's sums stay in cache

// Inputs are projected a few steps at a time, into a buffer that stays in cache: the projection runs at the rate of a
// large product even for one lane, and no [position, lane, gates] array is written for it.
static void forward_block(const Forward& p, Index begin, Index lanes) {
  const Index H = p.hidden, padded = p.hidden_weights.columns, stride = kMostRows / lanes, row = p.directions * H;
  Operand inputs(Scratch::kInputs, stride * lanes, p.input_weights);
  Operand previous(Scratch::kStates, lanes, p.hidden_weights);
  float* const projected = scratch(Scratch::kProjected, p.features ? stride * lanes * padded : 0);
  float* const sums = scratch(Scratch::kSums, lanes * padded + 4 * H);
  float* const unsaved_slots = sums + lanes * padded;

  copy(p.first_c + begin * H, lanes * H, p.last_c + begin * H);
  for (int part = 0; p.leeway && part < 3; ++part)
    std::fill_n(p.leeway + (part * p.lanes + begin) * H, lanes * H, part ? __builtin_inff() : 1.0f);
  for (Index r = 0; r < lanes; ++r) previous.put(r, p.first_h + (begin + r) * H, H);
  for (Index start = 0; start < p.positions; start += stride) {
    const Index steps = std::min(stride, p.positions - start);
    if (p.features) {
      for (Index step = start, r = 0; step < start + steps; ++step) {
        for (Index lane = begin; lane < begin + lanes; ++lane, ++r) {
          inputs.put(r, p.inputs + p.input_at(step, lane) * p.features, p.features);
          copy(p.table + p.row(step, lane), p.gate_floats(), projected + r * padded);
        }
      }
      inputs.times_weights(steps * lanes, projected, true);
    }
    for (Index step = start; step < start + steps; ++step) {
      for (Index r = 0; r < lanes; ++r) {
        if (!p.resets[p.at(step, begin + r)]) continue;
        previous.put_zeros(r);
        std::fill_n(p.last_c + (begin + r) * H, H, 0.0f);
        if (p.leeway) std::fill_n(p.leeway + (begin + r) * H, H, 0.0f);
      }
      const Index first = p.at(step, begin);
      Upcoming upcoming;
      upcoming.add(p.outputs + first * H, H, row, lanes);
      if (p.slots) {
        upcoming.add(p.slots + first * 4 * H, 4 * H, 4 * row, lanes);
        upcoming.add(p.cells + first * H, H, row, lanes);
      }
      if (step + stride < p.positions)
        upcoming.add(p.inputs + p.input_at(step + stride, begin) * p.features, lanes * p.features, 0, 1);
      previous.times_weights(lanes, sums, false, upcoming);
      for (Index r = 0; r < lanes; ++r) {
        const Index lane = begin + r, at = p.at(step, lane);
        const StepForward own{p.features ? projected + ((step - start) * lanes + r) * padded : p.table + p.row(step, lane),
                              sums + r * padded, p.last_c + lane * H, p.outputs + at * H,
                              p.slots ? p.slots + at * 4 * H : unsaved_slots};
        if (p.cell == Cell::kGru) gru_forward(H, own);
        else lstm_forward(H, own);
        if (p.leeway) watch(H, own, p.leeway + lane * H, p.lanes * H, p.tolerance, p.saturated);
        if (p.slots) copy(own.c, H, p.cells + at * H);
        previous.put(r, own.h, H);
      }
    }
  }
  for (Index lane = begin; lane < begin + lanes; ++lane)
    copy(p.outputs + p.at(p.positions - 1, lane) * H, H, p.last_h + lane * H);
}

static void forward_lanes(const Forward& whole, Index begin, Index lanes) {
  const Index blocks = whole.positions / whole.block, carry = whole.lanes * whole.hidden;
  const float *h = whole.first_h, *c = whole.first_c;
  for (Index n = 0; n < blocks; ++n) {
    const Index index = whole.reverse ? blocks - 1 - n : n;
    const Index input_at = index * whole.block * whole.lanes, at = input_at * whole.directions;
    Forward p = whole;
    p.positions = p.block, p.first_h = h, p.first_c = c;
    p.ids += input_at, p.inputs += input_at * p.features, p.resets += at, p.outputs += at * p.hidden;
    h = p.last_h += index * carry, c = p.last_c += index * carry;
    if (p.slots) p.slots += at * 4 * p.hidden, p.cells += at * p.hidden;
    if (p.leeway) p.leeway += index * 3 * carry;
    forward_block(p, begin, lanes);
  }
}

static void forward(const Forward& p, Index begin, Index end) {
  for (Index lanes; begin < end; begin += lanes) forward_lanes(p, begin, lanes = next_part(end - begin, kMostLanes));
}

static void backward_lanes(const Backward& p, Index begin, Index lanes, float* d_table) {
  const Index H = p.hidden, padded = p.transposed.columns, row = p.directions * H;
  Operand d_gates(Scratch::kStates, lanes, p.transposed);
  float* const d_h = scratch(Scratch::kSums, lanes * padded + 2 * H);
  float *const zeros = d_h + lanes * padded, *const unused_h = zeros + H;
  std::fill_n(zeros, H, 0.0f);
  for (Index r = 0; r < lanes; ++r) copy(p.d_h + (begin + r) * H, H, d_h + r * padded);
  for (Index step = p.positions - 1; step >= 0; --step) {
    for (Index r = 0; r < lanes; ++r) {
      const Index lane = begin + r, at = p.at(step, lane);
      const bool has_next = step + 1 < p.positions;
      const float* const old_c = step ? p.cells + p.at(step - 1, lane) * H : p.first_c + lane * H;
      // The next position's cell state has been used for the last time, so its place can take the h it started from.
      const StepBackward own{p.slots + at * 4 * H, p.cells + at * H, p.resets[at] ? zeros : old_c,
                             p.d_outputs + at * H, d_h + r * padded, p.d_c + lane * H, d_table + p.row(step, lane),
                             has_next ? p.cells + p.at(step + 1, lane) * H : unused_h};
      if (p.cell == Cell::kGru) gru_backward(H, own);
      else lstm_backward(H, own);
      d_gates.put(r, own.slots + 4 * H - p.gate_floats(), p.gate_floats());
      if (has_next && p.resets[p.at(step + 1, lane)]) copy(zeros, H, own.h);
      if (!step) copy(p.resets[at] ? zeros : p.first_h + lane * H, H, p.cells + at * H);
    }
    Upcoming upcoming;
    if (step > 1) {
      upcoming.add(p.slots + p.at(step - 1, begin) * 4 * H, 4 * H, 4 * row, lanes);
      upcoming.add(p.d_outputs + p.at(step - 1, begin) * H, H, row, lanes);
      upcoming.add(p.cells + p.at(step - 2, begin) * H, H, row, lanes);
    }
    d_gates.times_weights(lanes, d_h, false, upcoming);
    for (Index r = 0; r < lanes; ++r) {
      if (!p.resets[p.at(step, begin + r)]) continue;
      copy(zeros, H, d_h + r * padded);
      copy(zeros, H, p.d_c + (begin + r) * H);
    }
  }
  for (Index r = 0; r < lanes; ++r) copy(d_h + r * padded, H, p.d_h + (begin + r) * H);
}

static void backward(const Backward& p, Index begin, Index end, float* d_table) {
  std::fill_n(d_table, p.table_rows * p.gate_floats(), 0.0f);
  for (Index lanes; begin < end; begin += lanes)
    backward_lanes(p, begin, lanes = next_part(end - begin, kMostLanes), d_table);
}
