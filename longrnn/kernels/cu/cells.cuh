// One unit's step between two products, forwards and backwards, for an LSTM and for a GRU.
#pragma once

#include <type_traits>

#include "geometry.cuh"

namespace longrnn {

// A unit's carry, or its cotangent. A GRU's is its state twice.
struct State {
  float h, c;
};

// What the backward recurrence needs of a step.
struct Saved {
  float gates[4];
  float old;  // the cell state that entered, after any reset
};

// The cotangents of what the inputs and the recurrent product added to the gates, and the h that the step gave.
struct Pulled {
  float input[kGates], recurrent[kGates], h;
};

// Accurate relatively. An absolute error in a closing forget gate would be multiplied by cell states of 1,000.
__device__ __forceinline__ float sigmoid(float x) { return 1.0f / (1.0f + __expf(-x)); }

__device__ __forceinline__ float squash(float x) { return kSplit ? tanhf(x) : 2.0f * sigmoid(2.0f * x) - 1.0f; }

// The gates are input, forget, candidate and output.
struct Lstm {
  __device__ __forceinline__ static Saved advance(State& state, const float* input, const float* recurrent) {
    const Saved saved{{sigmoid(input[0] + recurrent[0]), sigmoid(input[1] + recurrent[1]),
                       squash(input[2] + recurrent[2]), sigmoid(input[3] + recurrent[3])},
                      state.c};
    state.c = cell_state(saved);
    state.h = saved.gates[3] * squash(state.c);
    return saved;
  }

  // Turns `d` into the cotangent of the carry that entered, less what passes through the recurrent product.
  __device__ __forceinline__ static void retreat(State& d, const Saved& saved, Pulled& pulled) {
    const float i = saved.gates[0], f = saved.gates[1], g = saved.gates[2], o = saved.gates[3];
    const float squashed = squash(cell_state(saved));
    const float d_c = d.c + d.h * o * ((1.0f - squashed) * (1.0f + squashed));
    const float d_gates[4] = {d_c * g * (i * (1.0f - i)), d_c * saved.old * (f * (1.0f - f)),
                              d_c * i * ((1.0f - g) * (1.0f + g)), d.h * squashed * (o * (1.0f - o))};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) pulled.input[gate] = pulled.recurrent[gate] = d_gates[gate];
    pulled.h = o * squashed;
    d = {0.0f, d_c * f};
  }

  __device__ __forceinline__ static float cell_state(const Saved& saved) {
    return fmaf(saved.gates[1], saved.old, saved.gates[0] * saved.gates[2]);
  }
};

// The gates are reset, keep and candidate. The fourth that is saved is the recurrent product's share of the candidate.
struct Gru {
  __device__ __forceinline__ static Saved advance(State& state, const float* input, const float* recurrent) {
    const float reset = sigmoid(input[0] + recurrent[0]);
    const Saved saved{{reset, sigmoid(input[1] + recurrent[1]), squash(input[2] + reset * recurrent[2]), recurrent[2]},
                      state.h};
    state.h = state.c = output(saved);
    return saved;
  }

  __device__ __forceinline__ static void retreat(State& d, const Saved& saved, Pulled& pulled) {
    const float reset = saved.gates[0], keep = saved.gates[1], candidate = saved.gates[2];
    const float d_h = d.h + d.c;
    pulled.input[2] = d_h * (1.0f - keep) * ((1.0f - candidate) * (1.0f + candidate));
    pulled.recurrent[2] = pulled.input[2] * reset;
    pulled.input[1] = pulled.recurrent[1] = d_h * (saved.old - candidate) * (keep * (1.0f - keep));
    pulled.input[0] = pulled.recurrent[0] = pulled.input[2] * saved.gates[3] * (reset * (1.0f - reset));
    pulled.h = output(saved);
    d = {d_h * keep, 0.0f};
  }

  __device__ __forceinline__ static float output(const Saved& saved) {
    return fmaf(saved.gates[1], saved.old, (1.0f - saved.gates[1]) * saved.gates[2]);
  }
};

constexpr bool kOfGru = kGates == 3;
using Cell = std::conditional_t<kOfGru, Gru, Lstm>;

// The range within which a block's first cell state could have been wrong without showing in an LSTM's output.
struct Leeway {
  float kept = 1.0f, below = INFINITY, above = INFINITY;

  __device__ __forceinline__ void narrow(State state, Saved saved, bool reset, float tolerance, float saturated) {
    kept *= reset ? 0.0f : saved.gates[1];
    const float slope = saved.gates[3] - state.h * squash(state.c);
    const float steepness = slope + 4.0f * tolerance;  // so the range stays within 1/4, over which the slope holds
    const float near = fmaxf(fabsf(state.c) - saturated, tolerance / steepness) / kept;
    below = state.c < -saturated ? below : fminf(below, near);
    above = state.c > saturated ? above : fminf(above, near);
  }
};

}  // namespace longrnn
