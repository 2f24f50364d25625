// The softmax cross-entropy with its gradient, in one visit to the scores.

struct Loaded {
  const float* values;
  LONGRNN_METHOD Vec operator()(Index at) const { return load(values + at); }
};

LONGRNN_INLINE float sum_of(const float* values, Index count) {
  Vec sums{};
  for (Index at = 0; at < count; at += kWidth) sums += load(values + at);
  float sum = 0;
  LONGRNN_UNROLLED for (int n = 0; n < kWidth; ++n) sum += sums[n];
  return sum;
}

// Copies a row less its largest score, which it gives, and pads it with scores that count for nothing.
LONGRNN_INLINE float shift(const float* scores, Index classes, Index padded, float* to) {
  const Index whole = classes / kWidth * kWidth;
  Vec last = Vec{} - __builtin_inff();
  for (Index at = whole; at < classes; ++at) last[at - whole] = scores[at];
  Vec most = last;
  for (Index at = 0; at < whole; at += kWidth) most = load(scores + at) > most ? load(scores + at) : most;
  float largest = most[0];
  LONGRNN_UNROLLED for (int n = 1; n < kWidth; ++n) largest = most[n] > largest ? most[n] : largest;
  for (Index at = 0; at < padded; at += kWidth) store(to + at, (at < whole ? load(scores + at) : last) - largest);
  return largest;
}

static void cross_entropy(const CrossEntropy& p, Index begin, Index end) {
  constexpr Index kMostAtOnce = 32;
  const Index classes = p.classes, padded = rounded_up(classes, kWidth);
  const Index at_once = std::clamp<Index>(2048 / padded, 1, kMostAtOnce);
  const float spread = p.smoothing / classes, kept = 1 - p.smoothing;
  float* const odds = scratch(Scratch::kSums, at_once * padded);
  float largest[kMostAtOnce];
  for (Index first = begin; first < end; first += at_once) {
    const Index rows = std::min(at_once, end - first);
    for (Index r = 0; r < rows; ++r)
      largest[r] = shift(p.scores + (first + r) * classes, classes, padded, odds + r * padded);
    exponentials(Loaded{odds}, 0, rows * padded, odds);
    for (Index r = 0; r < rows; ++r) {
      const Index row = first + r, target = p.targets[row];
      const float *const scores = p.scores + row * classes, weight = p.weights[row];
      float *const own = odds + r * padded, *const d_scores = p.d_scores + row * classes;
      const bool known = 0 <= target && target < classes;
      const float total = sum_of(own, padded), log_total = __builtin_logf(total);
      float loss = known ? kept * (log_total - (scores[target] - largest[r])) : 0;
      for (Index at = 0; spread && at < classes; ++at) loss += spread * (log_total - (scores[at] - largest[r]));
      p.losses[row] = weight * loss;
      const float share = (known ? 1 : p.smoothing) / total;
      for (Index at = 0; at < padded; at += kWidth) store(own + at, weight * (share * load(own + at) - spread));
      copy(own, classes, d_scores);
      if (known) d_scores[target] -= weight * kept;
    }
  }
}
