// The process's worker threads. They never touch Python. They are stopped before a fork, and
// started again when they are next needed.
#pragma once

#include <functional>

#include "base/common.hpp"
#include "base/interrupt.hpp"

namespace piecemill {

inline constexpr u32 kMostThreads = 256;

// Worker 0 is the calling thread, and no two tasks run at once on one worker.
using Task = std::function<void(size_t task, u32 worker)>;

// Runs tasks 0 to count - 1, started in order, on at most `threads` threads. The calling thread
// runs tasks too, and runs all of them if another call is using the pool. If tasks throw, the
// remaining tasks are skipped and the exception of the lowest-numbered one is rethrown. If the
// caller's `checkpoint` throws, running tasks stop at their next checkpoint.
void run_tasks(size_t count, u32 threads, const Task& task);

// How many CPUs the calling thread may run on.
u32 allowed_cpus();

}  // namespace piecemill
