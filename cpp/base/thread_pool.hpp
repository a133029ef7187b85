// The process's helper threads. They never touch Python, and they do not outlive a fork.
#pragma once

#include <functional>

#include "base/common.hpp"
#include "base/interrupt.hpp"

namespace piecemill {

inline constexpr u32 kMostThreads = 256;

// Worker 0 is the calling thread, and no two tasks run at once on one worker.
using Task = std::function<void(size_t task, u32 worker)>;

// Runs tasks 0 to count - 1, started in order, on at most `threads` threads. The caller works
// too, and works alone while another call has the helpers. If tasks throw, the rest are dropped
// and the earliest one's exception is rethrown. If the caller's `checkpoint` throws, tasks under
// way stop at their next one.
void run_tasks(size_t count, u32 threads, const Task& task);

// How many CPUs the calling thread may run on.
u32 allowed_cpus();

}  // namespace piecemill
