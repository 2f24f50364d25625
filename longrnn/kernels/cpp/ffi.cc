// Binds the kernels to XLA's foreign function interface. native.py, native_layers.py and native_scans.py call them.
#include "xla/ffi/api/ffi.h"

#include <sys/mman.h>

#include <array>
#include <new>

#include "kernels.h"

namespace longrnn {
namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;
using Panels = ffi::AnyBuffer;
using Ids = ffi::Buffer<ffi::S32>;
using Flags = ffi::Buffer<ffi::PRED>;

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> supported = supported_kernels();
  return supported;
}

// Runs work(kernel, direction, group, begin, end) for each direction and each group of `items` on XLA's pool, without
// blocking one of its threads. XLA runs one call at a time, which is why a call can take both directions.
template <typename Work>
ffi::Future spread(ffi::ThreadPool& pool, Index width, Index directions, Index items, Index groups, Work work) {
  const Index tasks = directions * groups;
  ffi::CountDownPromise done(tasks);
  ffi::Future future(done);
  const auto kernel = std::find_if(kernels().begin(), kernels().end(), [&](auto& k) { return k.width == width; });
  if (kernel == kernels().end()) {
    done.CountDown(tasks, ffi::Error::InvalidArgument("the weights were packed for another processor"));
    return future;
  }
  for (Index task = 0; task < tasks; ++task) {
    pool.Schedule([=]() mutable {
      const Index group = task % groups;
      ffi::Error error = ffi::Error::Success();
      try {
        work(*kernel, task / groups, group, items * group / groups, items * (group + 1) / groups);
      } catch (const std::bad_alloc&) {
        error = ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory in the C++ kernel");
      }
      done.CountDown(error);
    });
  }
  return future;
}

// XLA maps a program's large buffers afresh for every call, and faulting them in 4 KiB at a time can take a third of a
// training step. NumPy asks for huge pages for the same reason.
void prefer_huge_pages([[maybe_unused]] Out& buffer) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t kPage = 4096, kHuge = 2 << 20;
  const auto begin = reinterpret_cast<std::uintptr_t>(buffer->typed_data()), end = begin + buffer->size_bytes();
  if (end - begin >= kHuge / 2) madvise(reinterpret_cast<void*>(begin & -kPage), end - (begin & -kPage), MADV_HUGEPAGE);
#endif
}

// A direction's part of an array whose first axis is the direction. Null if the array is empty.
float* part(const In& array, Index direction) {
  const Index count = array.element_count();
  return count ? array.typed_data() + direction * (count / array.dimensions()[0]) : nullptr;
}

// Its first floats in an array [position, lane, direction, floats].
float* interleaved(const In& array, Index direction, Index floats) {
  return array.element_count() ? array.typed_data() + direction * floats : nullptr;
}

// A direction's part of `panels[direction, panel, depth, 2 vectors]`, whose type says what its words hold.
Matrix matrix(const Panels& panels, const In* units, Index direction) {
  const auto shape = panels.dimensions();
  const auto type = panels.element_type();
  const Index depth = shape[2], columns = shape[1] * shape[3];
  return {type == ffi::F32 ? Words::kFloats : type == ffi::U32 ? Words::kHalves : Words::kIntegers, depth, columns,
          static_cast<const float*>(panels.untyped_data()) + direction * depth * columns,
          units ? part(*units, direction) : nullptr};
}

// The second direction runs against the first.
std::array<Sequence, 2> sequences(bool gru, const Ids& ids, const Flags& resets, const In& h, const In& c, Index rows,
                                  bool reverse) {
  const auto shape = resets.dimensions();
  std::array<Sequence, 2> both{};
  for (Index d = 0; d < shape[2]; ++d)
    both[d] = {gru ? Cell::kGru : Cell::kLstm, shape[0], shape[1], shape[2], h.dimensions()[2], rows,
               reverse != (d == 1), ids.typed_data(), resets.typed_data() + d, part(h, d), part(c, d)};
  return both;
}

ffi::Future forward(ffi::ThreadPool pool, Ids ids, Flags resets, In h, In c, In table, In inputs, Panels input_panels,
                    In input_units, Panels hidden_panels, In hidden_units, Out outputs, Out slots, Out cells, Out last_h,
                    Out last_c, Out leeway, bool gru, bool reverse, Index width, Index groups, float tolerance,
                    float saturated) {
  for (Out* buffer : {&outputs, &slots, &cells}) prefer_huge_pages(*buffer);
  const auto both = sequences(gru, ids, resets, h, c, table.dimensions()[1], reverse);
  const Index directions = both[0].directions, H = both[0].hidden;
  std::array<Forward, 2> p{};
  for (Index d = 0; d < directions; ++d)
    p[d] = {both[d],
            inputs.dimensions().back(),
            part(table, d),
            inputs.typed_data(),
            matrix(input_panels, &input_units, d),
            matrix(hidden_panels, &hidden_units, d),
            interleaved(*outputs, d, H),
            interleaved(*slots, d, 4 * H),
            interleaved(*cells, d, H),
            both[d].positions / last_h->dimensions()[1],
            part(*last_h, d),
            part(*last_c, d),
            part(*leeway, d),
            tolerance,
            saturated};
  return spread(pool, width, directions, p[0].lanes, groups,
                [p](const Kernel& kernel, Index d, Index, Index begin, Index end) {
                  kernel.forward(p[d], begin, end);
                });
}

// The four unnamed arguments share their memory with the first four results.
ffi::Future backward(ffi::ThreadPool pool, Ids ids, Flags resets, In h, In c, Panels panels, In d_outputs, In, In, In, In,
                     Out slots, Out cells, Out d_h, Out d_c, Out d_tables, bool gru, bool reverse, Index width) {
  const auto both = sequences(gru, ids, resets, h, c, d_tables->dimensions()[2], reverse);
  const Index directions = both[0].directions, H = both[0].hidden, table = both[0].table_rows * both[0].gate_floats();
  std::array<Backward, 2> p{};
  for (Index d = 0; d < directions; ++d)
    p[d] = {both[d], matrix(panels, nullptr, d), interleaved(d_outputs, d, H), interleaved(*slots, d, 4 * H),
            interleaved(*cells, d, H), part(*d_h, d), part(*d_c, d)};
  float* const tables = d_tables->typed_data();
  return spread(pool, width, directions, p[0].lanes, d_tables->dimensions()[0],
                [=](const Kernel& kernel, Index d, Index group, Index begin, Index end) {
                  kernel.backward(p[d], begin, end, tables + (group * directions + d) * table);
                });
}

ffi::Future linear(ffi::ThreadPool pool, In left, Panels panels, In bias, Out result, Index width, Index groups) {
  prefer_huge_pages(result);
  const Linear p{left.dimensions()[1],       result->dimensions()[1], left.typed_data(),
                 matrix(panels, nullptr, 0), part(bias, 0),           result->typed_data()};
  return spread(pool, width, 1, left.dimensions()[0], groups,
                [=](const Kernel& kernel, Index, Index, Index begin, Index end) { kernel.linear(p, begin, end); });
}

ffi::Future outer(ffi::ThreadPool pool, In left, In right, Out product, bool in_halves, Index width, Index groups) {
  const Index directions = left.dimensions()[1], rows = left.dimensions()[2], columns = right.dimensions()[2];
  const Index padded = product->dimensions()[2];
  std::array<Outer, 2> p{};
  for (Index d = 0; d < directions; ++d)
    p[d] = {in_halves, left.dimensions()[0], rows, columns, directions * rows, directions * columns, padded,
            interleaved(left, d, rows), interleaved(right, d, columns), part(*product, d)};
  return spread(pool, width, directions, padded / (2 * width), groups,
                [=](const Kernel& kernel, Index d, Index, Index begin, Index end) { kernel.outer(p[d], begin, end); });
}

ffi::Future cross_entropy(ffi::ThreadPool pool, In scores, Ids targets, In weights, Out losses, Out d_scores,
                          float smoothing, Index width, Index groups) {
  const CrossEntropy p{scores.dimensions().back(), smoothing,            scores.typed_data(),   targets.typed_data(),
                       weights.typed_data(),       losses->typed_data(), d_scores->typed_data()};
  return spread(pool, width, 1, targets.element_count(), groups,
                [=](const Kernel& kernel, Index, Index, Index begin, Index end) {
                  kernel.cross_entropy(p, begin, end);
                });
}

Scan scan_of(Index form, const Flags& resets, const In& factors, const In& addends, const In& carry, const In& states) {
  const auto shape = states.dimensions();
  const Index units = Form(form) == Form::kComplex ? shape[2] / 2 : shape[2];
  return {Form(form),       shape[0],         shape[1],       units,          factors.dimensions().size() == 1,
          resets.typed_data(), part(factors, 0), part(addends, 0), part(carry, 0), part(states, 0)};
}

ffi::Future scan(ffi::ThreadPool pool, Flags resets, In factors, In addends, In carry, Out states, Index form,
                 Index width, Index groups) {
  prefer_huge_pages(states);
  const Scan p = scan_of(form, resets, factors, addends, carry, *states);
  return spread(pool, width, 1, p.lanes * p.units / width, groups,
                [=](const Kernel& kernel, Index, Index, Index begin, Index end) { kernel.scan(p, begin, end); });
}

ffi::Future scan_backward(ffi::ThreadPool pool, Flags resets, In factors, In addends, In carry, In states, In d_states,
                          Out d_factors, Out d_addends, Out d_carry, Index form, Index width, Index groups) {
  for (Out* buffer : {&d_factors, &d_addends}) prefer_huge_pages(*buffer);
  const ScanBackward p{scan_of(form, resets, factors, addends, carry, states), d_states.typed_data(),
                       d_factors->typed_data(), d_addends->typed_data(), d_carry->typed_data()};
  return spread(pool, width, 1, p.lanes * p.units / width, groups,
                [=](const Kernel& kernel, Index, Index, Index begin, Index end) {
                  kernel.scan_backward(p, begin, end);
                });
}

auto bind_scan() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Flags>().Arg<In>().Arg<In>().Arg<In>(); }
auto bind_sequence() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Ids>().Arg<Flags>().Arg<In>().Arg<In>(); }

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_forward, forward,
                              bind_sequence()
                                  .Arg<In>().Arg<In>().Arg<Panels>().Arg<In>().Arg<Panels>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("gru").Attr<bool>("reverse").Attr<Index>("width").Attr<Index>("groups")
                                  .Attr<float>("tolerance").Attr<float>("saturated"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_backward, backward,
                              bind_sequence()
                                  .Arg<Panels>().Arg<In>().Arg<In>().Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("gru").Attr<bool>("reverse").Attr<Index>("width"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_linear, linear,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<In>().Arg<Panels>().Arg<In>().Ret<In>()
                                  .Attr<Index>("width").Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_outer, outer,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<In>().Arg<In>().Ret<In>()
                                  .Attr<bool>("in_halves").Attr<Index>("width").Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_cross_entropy, cross_entropy,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<In>().Arg<Ids>().Arg<In>().Ret<In>().Ret<In>()
                                  .Attr<float>("smoothing").Attr<Index>("width").Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_scan, scan,
                              bind_scan().Ret<In>().Attr<Index>("form").Attr<Index>("width").Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_scan_backward, scan_backward,
                              bind_scan().Arg<In>().Arg<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<Index>("form").Attr<Index>("width").Attr<Index>("groups"));

extern "C" int longrnn_kernel_count() { return kernels().size(); }
extern "C" const char* longrnn_kernel_name(int index) { return kernels()[index].name; }
extern "C" int longrnn_kernel_width(int index) { return kernels()[index].width; }
extern "C" int longrnn_kernel_integers(int index) { return static_cast<int>(kernels()[index].integers); }
extern "C" int longrnn_kernel_halves(int index) { return static_cast<int>(kernels()[index].halves); }
#pragma GCC visibility pop

}  // namespace longrnn
