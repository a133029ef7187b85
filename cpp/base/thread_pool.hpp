// The process's helper threads, which all callers share. They never touch Python. They are stopped
// before a fork, and started again when they are next needed.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>

#include "base/common.hpp"
#include "base/interrupt.hpp"

namespace piecemill {

inline constexpr u32 kMostThreads = 256;

// What helpers do after a call's tasks. If more tasks will come within kSpinTime, waiting for them
// awake costs less than sleeping and being woken.
enum class Afterwards : u8 { kSleep, kSpin };
inline constexpr auto kSpinTime = std::chrono::microseconds(100);

// `worker` is below the call's `threads`, and is 0 for the calling thread. No two of a call's tasks
// run at once with the same `worker`.
using Task = std::function<void(size_t task, u32 worker)>;

// Runs tasks 0 to count - 1, started in order, on at most `threads` threads. The calling thread
// runs tasks too, and helpers join it only while some CPU has no task of any call. If tasks throw,
// the remaining tasks are skipped and the exception of the lowest-numbered one is rethrown. If the
// caller's `checkpoint` throws, running tasks stop at their next checkpoint.
void run_tasks(size_t count, u32 threads, const Task& task,
               Afterwards afterwards = Afterwards::kSleep);

// How many CPUs the calling thread may run on.
u32 allowed_cpus();

// A mutex that a forked child never inherits in the locked state. Hold it only briefly.
std::mutex& fork_safe_mutex();

}  // namespace piecemill
