// Runs the CPU's loops over paths, for a sanitizer to watch. Prints the largest sum of a row of the link.
#include <cstdio>
#include <numeric>

#include "cpu_best.h"
#include "cpu_sums.h"
#include "tables.h"

using namespace longrnn;
using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

int main() {
  const auto kinds = table<Kind>("kinds");
  const auto merges = table<Arc>("merges");
  const auto by_kind = table<NumberedArc>("arcs");
  const auto edges = table<int32_t>("edges"), leaves = table<int32_t>("leaves");
  const auto first = table<float>("first"), last = table<float>("last"), scores = table<float>("scores");
  auto marks = table<int32_t>("marks");
  for (int32_t& mark : marks) mark &= ~(kFirst | kLast);  // or the link would be known at once
  const Index size = marks.size(), states = first.size(), classes = scores.size() / size;
  Index slots = 0;
  for (const Kind kind : kinds) slots = std::max<Index>(slots, kind.end - kind.merging);

  const Problem problem{size, 1, classes, states, slots, kinds.data(), merges.data(), marks.data()};
  const Ints gold(size, -1);
  Floats entering(states), total(1), leaving(states), shares(size * slots), closings(size * states);
  Floats marginals(size * classes), d_entering(states), link(states * states);
  forward_lane(problem,
               {scores.data(), first.data(), last.data(), entering.data(), gold.data(), total.data(), leaving.data(),
                shares.data(), closings.data()},
               0);
  backward_lane(problem,
                {shares.data(), closings.data(), leaving.data(), total.data(), entering.data(), marginals.data(),
                 d_entering.data()},
                0);
  link_lane(problem, entering.data(), shares.data(), closings.data(), link.data());

  std::vector<int16_t> pointers(size * states);
  Ints ends(states), path(size);
  std::iota(ends.begin(), ends.end(), 0);
  best_forward(
      {size, states, classes, {edges.data(), by_kind.data()}, first.data(), last.data(), scores.data(), marks.data()},
      entering.data(), pointers.data());
  trace({size, states, states, leaves.data(), pointers.data()}, ends.data(), path.data());
  double largest = 0;  // a state that no path reaches has a row of zeros
  for (auto row = link.begin(); row < link.end(); row += states) {
    largest = std::max(largest, std::accumulate(row, row + states, 0.0));
  }
  std::printf("%g\n", largest);
}
