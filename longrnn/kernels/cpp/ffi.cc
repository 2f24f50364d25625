// Binds the recurrences to XLA's foreign function interface. native.py is the only caller.
#include "xla/ffi/api/ffi.h"

#include <sys/mman.h>

#include <new>

#include "kernels.h"

namespace longrnn {
namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;
using Ids = ffi::Buffer<ffi::S32>;
using Flags = ffi::Buffer<ffi::PRED>;

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> supported = supported_kernels();
  return supported;
}

// Runs work(kernel, group, begin, end) for each group of lanes on XLA's pool, without blocking one of its threads.
template <typename Work>
ffi::Future spread(ffi::ThreadPool& pool, Index width, Index lanes, Index groups, Work work) {
  ffi::CountDownPromise done(groups);
  ffi::Future future(done);
  const auto kernel = std::find_if(kernels().begin(), kernels().end(), [&](auto& k) { return k.width == width; });
  if (kernel == kernels().end()) {
    done.CountDown(groups, ffi::Error::InvalidArgument("the LSTM's weights were packed for another processor"));
    return future;
  }
  for (Index group = 0; group < groups; ++group) {
    pool.Schedule([=]() mutable {
      ffi::Error error = ffi::Error::Success();
      try {
        work(*kernel, group, lanes * group / groups, lanes * (group + 1) / groups);
      } catch (const std::bad_alloc&) {
        error = ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory in the LSTM kernel");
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

Sequence sequence(const Ids& ids, const Flags& resets, const In& h, const In& c, Index table_rows, bool reverse) {
  return {ids.dimensions()[0], ids.dimensions()[1], h.dimensions()[1], table_rows,    reverse,
          ids.typed_data(),    resets.typed_data(), h.typed_data(),    c.typed_data()};
}

ffi::Future forward(ffi::ThreadPool pool, Ids ids, Flags resets, In h, In c, In table, In inputs, In input_panels,
                    In hidden_panels, Out outputs, Out last_h, Out last_c, Out gates, Out cells, bool reverse,
                    Index width, Index groups) {
  for (Out* buffer : {&outputs, &gates, &cells}) prefer_huge_pages(*buffer);
  const bool save = gates->element_count() > 0;
  const Forward p{sequence(ids, resets, h, c, table.dimensions()[0], reverse),
                  inputs.dimensions()[2],
                  table.typed_data(),
                  inputs.typed_data(),
                  input_panels.typed_data(),
                  hidden_panels.typed_data(),
                  outputs->typed_data(),
                  last_h->typed_data(),
                  last_c->typed_data(),
                  save ? gates->typed_data() : nullptr,
                  save ? cells->typed_data() : nullptr};
  return spread(pool, width, p.lanes, groups,
                [p](const Kernel& kernel, Index, Index begin, Index end) { kernel.forward(p, begin, end); });
}

// The four unnamed arguments share their memory with the first four results.
ffi::Future backward(ffi::ThreadPool pool, Ids ids, Flags resets, In h, In c, In panels, In d_outputs, In, In, In, In,
                     Out gates, Out cells, Out d_h, Out d_c, Out d_tables, bool reverse, Index width) {
  const Backward p{sequence(ids, resets, h, c, d_tables->dimensions()[1], reverse),
                   panels.typed_data(),
                   d_outputs.typed_data(),
                   gates->typed_data(),
                   cells->typed_data(),
                   d_h->typed_data(),
                   d_c->typed_data()};
  float* const tables = d_tables->typed_data();
  return spread(pool, width, p.lanes, d_tables->dimensions()[0],
                [p, tables](const Kernel& kernel, Index group, Index begin, Index end) {
                  kernel.backward(p, begin, end, tables + group * p.table_rows * 4 * p.hidden);
                });
}

auto bind_sequence() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Ids>().Arg<Flags>().Arg<In>().Arg<In>(); }

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_lstm_forward, forward,
                              bind_sequence()
                                  .Arg<In>().Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse").Attr<Index>("width").Attr<Index>("groups"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(longrnn_lstm_backward, backward,
                              bind_sequence()
                                  .Arg<In>().Arg<In>().Arg<In>().Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<bool>("reverse").Attr<Index>("width"));

extern "C" int longrnn_kernel_count() { return kernels().size(); }
extern "C" const char* longrnn_kernel_name(int index) { return kernels()[index].name; }
extern "C" int longrnn_kernel_width(int index) { return kernels()[index].width; }
#pragma GCC visibility pop

}  // namespace longrnn
