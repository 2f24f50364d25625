// What the cells do between their products, for one lane at one position.

struct StepForward {
  const float* addends;  // [gate, hidden]: what the input adds to the gates
  float* sums;           // [gate, hidden]: the recurrent product, which may be overwritten
  float* c;              // updated
  float* h;
  float* slots;  // [4, hidden], written
};

// It leaves tanh(c) at the start of `sums`.
static void lstm_forward(Index H, StepForward s) {
  for_sigmoid(s.addends, s.sums, 2 * H, s.sums);
  for_tanh(s.addends + 2 * H, s.sums + 2 * H, H, s.sums + 2 * H);
  for_sigmoid(s.addends + 3 * H, s.sums + 3 * H, H, s.sums + 3 * H);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec i = sigmoid(load(s.sums + unit)), f = sigmoid(load(s.sums + H + unit));
    const Vec g = tanh(load(s.sums + 2 * H + unit));
    store(s.slots + unit, i);
    store(s.slots + H + unit, f);
    store(s.slots + 2 * H + unit, g);
    store(s.c + unit, f * load(s.c + unit) + i * g);
  }
  for_tanh(s.c, H, s.sums);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec o = sigmoid(load(s.sums + 3 * H + unit)), squashed = tanh(load(s.sums + unit));
    store(s.slots + 3 * H + unit, o);
    store(s.sums + unit, squashed);
    store(s.h + unit, o * squashed);
  }
}

// After `lstm_forward`: narrow the range within which the first cell state could have been wrong without showing in an
// output. `kept`, `below` and `above` lie `stride` apart.
static void watch(Index H, StepForward s, float* kept, Index stride, float tolerance, float saturated) {
  float *const below = kept + stride, *const above = below + stride;
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec c = load(s.c + unit), slope = load(s.slots + 3 * H + unit) - load(s.h + unit) * load(s.sums + unit);
    const Vec share = load(kept + unit) * load(s.slots + H + unit), inward = (Vec)((Ints)c & 0x7fffffff) - saturated;
    const Vec steepness = slope + 4.0f * tolerance;  // so the range stays within 1/4, over which the slope holds
    const Vec hidden = inward * steepness, least = Vec{} + tolerance;
    const Vec near = (hidden > least ? hidden : least) / (share * steepness);
    const Vec lower = load(below + unit), upper = load(above + unit);
    store(kept + unit, share);
    store(below + unit, (c < -saturated) | (lower < near) ? lower : near);
    store(above + unit, (c > saturated) | (upper < near) ? upper : near);
  }
}

// Its slots are n, r, z and the recurrent product's part of n.
static void gru_forward(Index H, StepForward s) {
  for_sigmoid(s.addends, s.sums, 2 * H, s.sums);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec r = sigmoid(load(s.sums + unit)), recurrent = load(s.sums + 2 * H + unit);
    store(s.slots + H + unit, r);
    store(s.slots + 3 * H + unit, recurrent);
    store(s.sums + unit, load(s.addends + 2 * H + unit) + r * recurrent);
  }
  for_tanh(s.sums, H, s.sums);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec n = tanh(load(s.sums + unit)), z = sigmoid(load(s.sums + H + unit));
    const Vec h = (1.0f - z) * n + z * load(s.c + unit);
    store(s.slots + unit, n);
    store(s.slots + 2 * H + unit, z);
    store(s.c + unit, h);
    store(s.h + unit, h);
  }
}

struct StepBackward {
  float* slots;        // in: as saved; out: the gates' cotangents
  const float* c;      // as saved
  const float* old_c;  // zeros after a reset
  const float* d_output;
  const float* d_h;  // from the next position's gates
  float* d_c;        // in: from the next position; out: for the one before
  float* d_row;      // of the table, added to
  float* h;          // written: the position's output, found again
};

static void lstm_backward(Index H, StepBackward s) {
  for_tanh(s.c, H, s.h);
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec i = load(s.slots + unit), f = load(s.slots + H + unit);
    const Vec g = load(s.slots + 2 * H + unit), o = load(s.slots + 3 * H + unit), squashed = tanh(load(s.h + unit));
    const Vec d_h = load(s.d_h + unit) + load(s.d_output + unit);
    const Vec d_c = load(s.d_c + unit) + d_h * o * ((1.0f - squashed) * (1.0f + squashed));
    const Vec d_gates[4] = {d_c * g * (i * (1.0f - i)), d_c * load(s.old_c + unit) * (f * (1.0f - f)),
                            d_c * i * ((1.0f - g) * (1.0f + g)), d_h * squashed * (o * (1.0f - o))};
    LONGRNN_UNROLLED for (int gate = 0; gate < 4; ++gate) {
      store(s.slots + gate * H + unit, d_gates[gate]);
      store(s.d_row + gate * H + unit, load(s.d_row + gate * H + unit) + d_gates[gate]);
    }
    store(s.d_c + unit, d_c * f);
    store(s.h + unit, o * squashed);
  }
}

static void gru_backward(Index H, StepBackward s) {
  for (Index unit = 0; unit < H; unit += kWidth) {
    const Vec n = load(s.slots + unit), r = load(s.slots + H + unit), z = load(s.slots + 2 * H + unit);
    const Vec d_h = load(s.d_h + unit) + load(s.d_output + unit) + load(s.d_c + unit);
    const Vec d_n = d_h * (1.0f - z) * ((1.0f - n) * (1.0f + n));
    const Vec d_gates[3] = {d_n * load(s.slots + 3 * H + unit) * (r * (1.0f - r)),
                            d_h * (load(s.old_c + unit) - n) * (z * (1.0f - z)), d_n};
    LONGRNN_UNROLLED for (int gate = 0; gate < 3; ++gate) {
      store(s.slots + (gate + 1) % 3 * H + unit, d_gates[gate]);
      store(s.d_row + gate * H + unit, load(s.d_row + gate * H + unit) + d_gates[gate]);
    }
    store(s.slots + 3 * H + unit, d_n * r);
    store(s.d_c + unit, d_h * z);
    store(s.h + unit, load(s.c + unit));
  }
}
