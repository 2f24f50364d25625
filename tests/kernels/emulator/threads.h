// Runs a launch's CUDA threads on a CPU, and lets one wait for others.
//
// Under a sanitizer each is a thread of the system, whose races that can see. Otherwise they are fibres that take turns,
// which is a hundred times as fast where a warp meets for every instruction.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__) || defined(EMULATOR_SANITIZED)

namespace emulator {

inline void yield() { std::this_thread::yield(); }

inline void run_together(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < count; ++index) threads.emplace_back(work, index);
}

}  // namespace emulator

#else

namespace emulator {

struct Fibre {
  static constexpr std::size_t kStackBytes = 1 << 16;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  jmp_buf resume;
  bool done;
};

static std::vector<Fibre> fibres;
static std::function<void(int)> fibre_work;
static int running_fibre;
static jmp_buf scheduler;

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) static void yield() {
  if (!_setjmp(fibres[running_fibre].resume)) _longjmp(scheduler, 1);
}

static void start_fibre() {
  fibre_work(running_fibre);
  fibres[running_fibre].done = true;
  _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void give_turn(int index, bool first) {
  running_fibre = index;
  if (_setjmp(scheduler)) return;
  if (!first) _longjmp(fibres[index].resume, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibres[index].stack.get();
  context.uc_stack.ss_size = Fibre::kStackBytes;
  makecontext(&context, start_fibre, 0);
  setcontext(&context);
}

inline void run_together(int count, const std::function<void(int)>& work) {
  if (fibres.size() < count) fibres.resize(count);
  fibre_work = work;
  for (int index = 0; index < count; ++index) fibres[index].done = false;
  for (int left = count, round = 0; left; ++round)
    for (int index = 0; index < count; ++index) {
      if (fibres[index].done) continue;
      give_turn(index, round == 0);
      left -= fibres[index].done;
    }
}

}  // namespace emulator

#endif
