// Linear recurrences and their gradients. A thread takes some columns, of one vector each, through all positions.

// Calls visit(lane, first, last) for each lane's units [first, last) among the columns [begin, end).
template <typename Visit>
LONGRNN_INLINE void each_lane(const Scan& p, Index begin, Index end, Visit visit) {
  const Index columns = p.units / kWidth;
  for (Index lane = begin / columns; lane * columns < end; ++lane)
    visit(lane, std::max<Index>(0, begin - lane * columns) * kWidth, std::min(columns, end - lane * columns) * kWidth);
}

struct Negated {
  const float* values;
  LONGRNN_METHOD Vec operator()(Index at) const { return -load(values + at); }
};

// What one lane has at one position.
struct ScanRow {
  Index row, state_floats, addend_floats;
  const float *factors, *addends;
  const float* before;  // the state that enters, which is zeros at a reset
  bool reset;
};

template <Form kForm>
LONGRNN_INLINE ScanRow row_of(const Scan& p, const float* zeros, Index position, Index lane) {
  const Index row = position * p.lanes + lane;
  const Index state = kForm == Form::kComplex ? 2 * p.units : p.units;
  const Index addend = kForm == Form::kGated ? 2 * p.units : state;
  const float* const before = position ? p.states + (row - p.lanes) * state : p.carry + lane * state;
  return {row,
          state,
          addend,
          p.constant ? p.factors : p.factors + row * state,
          p.addends ? p.addends + row * addend : nullptr,
          p.resets[row] ? zeros : before,
          p.resets[row]};
}

// A row of zeros for two halves, followed by room for the gates of one.
static float* scan_scratch(const Scan& p) {
  float* const zeros = scratch(Scratch::kSums, 3 * p.units);
  std::fill_n(zeros, 2 * p.units, 0.0f);
  return zeros;
}

template <Form kForm>
struct ScanStep {
  const Scan& p;
  float* zeros;
  Index position;

  LONGRNN_METHOD void operator()(Index lane, Index first, Index last) const {
    const Index U = p.units;
    const ScanRow r = row_of<kForm>(p, zeros, position, lane);
    float *const state = p.states + r.row * r.state_floats, *const odds = zeros + 2 * U;
    if constexpr (kForm == Form::kGated) exponentials(Negated{r.addends}, 0, last, odds, first);
    for (Index at = first; at < last; at += kWidth) {
      const Vec before = load(r.before + at), addend = load(r.addends + at);
      if constexpr (kForm == Form::kReal) {
        store(state + at, load(r.factors + at) * before + addend);
      } else if constexpr (kForm == Form::kComplex) {
        const Vec real = load(r.factors + at), imaginary = load(r.factors + U + at), other = load(r.before + U + at);
        store(state + at, real * before - imaginary * other + addend);
        store(state + U + at, real * other + imaginary * before + load(r.addends + U + at));
      } else if constexpr (kForm == Form::kGated) {
        const Vec keep = sigmoid(load(odds + at) + 1.0f);  // and 1 - keep is its product with the odds, unrounded
        store(state + at, keep * before + keep * load(odds + at) * load(r.addends + U + at));
      } else {
        store(state + at, r.reset ? addend : before >= addend ? before : addend);
      }
    }
  }
};

// `d_carry` holds the cotangent that flows from the position after, and in the end that of the carry.
template <Form kForm>
struct ScanStepBack {
  const ScanBackward& p;
  float* zeros;
  Index position;

  LONGRNN_METHOD void operator()(Index lane, Index first, Index last) const {
    const Index U = p.units;
    const ScanRow r = row_of<kForm>(p, zeros, position, lane);
    const float* const d_state = p.d_states + r.row * r.state_floats;
    float *const flow = p.d_carry + lane * r.state_floats, *const d_addends = p.d_addends + r.row * r.addend_floats;
    float *const d_factors = p.d_factors + (p.constant ? lane : r.row) * r.state_floats, *const odds = zeros + 2 * U;
    const bool is_last = position == p.positions - 1;
    const float* const later = is_last ? zeros : flow;
    const float* const sums = p.constant && !is_last ? d_factors : zeros;
    if constexpr (kForm == Form::kGated) exponentials(Negated{r.addends}, 0, last, odds, first);
    for (Index at = first; at < last; at += kWidth) {
      const Vec before = load(r.before + at), total = load(d_state + at) + load(later + at);
      if constexpr (kForm == Form::kReal) {
        store(d_addends + at, total);
        store(d_factors + at, load(sums + at) + total * before);
        store(flow + at, r.reset ? Vec{} : load(r.factors + at) * total);
      } else if constexpr (kForm == Form::kComplex) {
        const Vec real = load(r.factors + at), imaginary = load(r.factors + U + at), other = load(r.before + U + at);
        const Vec other_total = load(d_state + U + at) + load(later + U + at);
        store(d_addends + at, total);
        store(d_addends + U + at, other_total);
        store(d_factors + at, load(sums + at) + (total * before + other_total * other));
        store(d_factors + U + at, load(sums + U + at) + (other_total * before - total * other));
        store(flow + at, r.reset ? Vec{} : real * total + imaginary * other_total);
        store(flow + U + at, r.reset ? Vec{} : real * other_total - imaginary * total);
      } else if constexpr (kForm == Form::kMaximum) {
        const Vec stays = r.reset ? Vec{} : before == load(p.states + r.row * U + at) ? total : Vec{};
        store(d_addends + at, total - stays);
        store(flow + at, stays);
      } else {
        const Vec keep = sigmoid(load(odds + at) + 1.0f), d_value = keep * load(odds + at) * total;
        store(d_addends + at, keep * d_value * (before - load(r.addends + U + at)));
        store(d_addends + U + at, d_value);
        store(flow + at, r.reset ? Vec{} : keep * total);
      }
    }
  }
};

template <Form kForm>
static void scan_as(const Scan& p, Index begin, Index end) {
  float* const zeros = scan_scratch(p);
  for (Index position = 0; position < p.positions; ++position)
    each_lane(p, begin, end, ScanStep<kForm>{p, zeros, position});
}

template <Form kForm>
static void scan_backward_as(const ScanBackward& p, Index begin, Index end) {
  float* const zeros = scan_scratch(p);
  for (Index position = p.positions - 1; position >= 0; --position)
    each_lane(p, begin, end, ScanStepBack<kForm>{p, zeros, position});
}

static void scan(const Scan& p, Index begin, Index end) {
  switch (p.form) {
    case Form::kReal: return scan_as<Form::kReal>(p, begin, end);
    case Form::kComplex: return scan_as<Form::kComplex>(p, begin, end);
    case Form::kGated: return scan_as<Form::kGated>(p, begin, end);
    case Form::kMaximum: return scan_as<Form::kMaximum>(p, begin, end);
  }
}

static void scan_backward(const ScanBackward& p, Index begin, Index end) {
  switch (p.form) {
    case Form::kReal: return scan_backward_as<Form::kReal>(p, begin, end);
    case Form::kComplex: return scan_backward_as<Form::kComplex>(p, begin, end);
    case Form::kGated: return scan_backward_as<Form::kGated>(p, begin, end);
    case Form::kMaximum: return scan_backward_as<Form::kMaximum>(p, begin, end);
  }
}
