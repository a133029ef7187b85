#include "base/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace piecemill {
namespace {

// Long enough to span the gap between a server's batches, as waking a thread costs more.
constexpr auto kSpin = std::chrono::microseconds(200);

// One call's tasks. It lives on the caller's stack, and each worker takes the next index in turn.
class Job {
 public:
  Job(size_t count, u32 threads, const Task& task)
      : count_(count), threads_(threads), task_(task) {}

  // Returns false once there is nothing more for this worker.
  bool run_one(u32 worker) {
    if (worker >= threads_) return false;
    const size_t index = next_.fetch_add(1, std::memory_order_relaxed);
    if (index >= count_) return false;
    try {
      task_(index, worker);
      checkpoint();
    } catch (...) {
      next_.store(count_, std::memory_order_relaxed);
      const std::scoped_lock lock(mutex_);
      if (!error_ || index < failed_) {
        error_ = std::current_exception();
        failed_ = index;
      }
    }
    return true;
  }

  // Runs the caller's own poll. What that throws outranks any task's fault.
  void poll_caller(const Poll* poll) {
    if (interrupted_ || poll == nullptr) return;
    try {
      (*poll)();
    } catch (...) {
      interruption_ = std::current_exception();
      interrupted_ = true;
    }
  }

  void stop_if_interrupted() const {
    if (interrupted_) throw std::runtime_error("interrupted");
  }

  void rethrow() const {
    if (interruption_ || error_) std::rethrow_exception(interruption_ ? interruption_ : error_);
  }

 private:
  size_t count_;
  u32 threads_;
  const Task& task_;
  std::atomic<size_t> next_{0};
  std::mutex mutex_;
  std::atomic<bool> interrupted_{false};
  std::exception_ptr interruption_, error_;
  size_t failed_ = 0;
};

// The helpers serve one job at a time, which is handed over without a lock. `offer` publishes it
// and raises the epoch, on which idle helpers spin and then sleep. A helper counts itself `inside_`
// before it reads `job_`, and `withdraw` clears `job_` before it reads the count. So a helper
// either finds no job or is waited for, and none touches a job whose call has returned.
class Pool {
 public:
  // Returns false if another caller has the helpers.
  bool submit(Job& job, u32 helpers) {
    if (taken_.exchange(true)) return false;
    job_ = &job;
    ++epoch_;
    if (started_ < helpers) start(helpers);
    if (sleepers_ > 0) wake();
    return true;
  }

  // Returns once no helper is left in the job.
  void withdraw(const Poll& while_waiting) {
    job_ = nullptr;
    while (inside_ > 0) {
      while_waiting();
      std::this_thread::yield();
    }
    taken_ = false;
  }

  // Helpers leave after their current task and the caller does the rest. With none left, Python
  // has no threads to warn about, and the child inherits no lock that is held.
  void before_fork() {
    roster_.lock();
    leaving_ = true;
    wake();
    for (std::thread& helper : helpers_) helper.join();
    helpers_.clear();
    started_ = 0;
    leaving_ = false;
  }
  void after_fork_in_parent() { roster_.unlock(); }

 private:
  void start(u32 helpers) {
    const std::scoped_lock lock(roster_);
    try {
      while (helpers_.size() < helpers) {
        helpers_.emplace_back(&Pool::serve, this, static_cast<u32>(helpers_.size() + 1));
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads to give; those that there are do the work.
    }
    started_ = helpers;
  }

  void wake() {
    const std::scoped_lock lock(sleep_);
    alarm_.notify_all();
  }

  void serve(u32 worker) {
    while (!leaving_) {
      const u64 seen = epoch_;
      ++inside_;
      if (Job* job = job_) {
        const Poll poll = [job] { job->stop_if_interrupted(); };
        const Interruptible scope(&poll);
        while (!leaving_ && job->run_one(worker)) {
        }
      }
      --inside_;
      const auto called = [&] { return epoch_ != seen || leaving_; };
      const auto bedtime = std::chrono::steady_clock::now() + kSpin;
      while (!called() && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      if (called()) continue;
      std::unique_lock lock(sleep_);
      ++sleepers_;
      alarm_.wait(lock, called);
      --sleepers_;
    }
  }

  std::atomic<bool> taken_{false};
  std::atomic<bool> leaving_{false};
  std::atomic<Job*> job_{nullptr};
  std::atomic<u64> epoch_{0};
  std::atomic<u32> inside_{0};
  std::atomic<u32> sleepers_{0};
  std::atomic<u32> started_{0};
  std::mutex sleep_;
  std::condition_variable alarm_;
  // Guards `helpers_`, and is held across a fork.
  std::mutex roster_;
  std::vector<std::thread> helpers_;
};

// Never destroyed: helpers may be asleep in it at exit. A forked child starts a new one.
Pool*& pool() {
  static Pool* instance = [] {
#ifndef _WIN32
    pthread_atfork([] { pool()->before_fork(); }, [] { pool()->after_fork_in_parent(); },
                   [] { pool() = new Pool; });
#endif
    return new Pool;
  }();
  return instance;
}

// Made at import, so that no fork can catch it half made.
[[maybe_unused]] const Pool* const kFirstPool = pool();  // NOLINT(*-throwing-static-initialization)

}  // namespace

void run_tasks(size_t count, u32 threads, const Task& task) {
  threads = static_cast<u32>(std::min<size_t>({threads, count, kMostThreads}));
  Job job(count, threads, task);
  Pool* helpers = pool();
  const bool shared = threads > 1 && helpers->submit(job, threads - 1);
  // Only this thread may run the caller's poll. Helpers learn what it threw from the job.
  const Poll* own = nullptr;
  const Poll poll = [&] {
    job.poll_caller(own);
    job.stop_if_interrupted();
  };
  const Interruptible scope(&poll);
  own = scope.outer();
  while (job.run_one(0)) {
  }
  if (shared) {
    const Interruptible none(nullptr);
    helpers->withdraw([&] { job.poll_caller(own); });
  }
  job.rethrow();
}

u32 allowed_cpus() {
#ifdef __linux__
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return static_cast<u32>(CPU_COUNT(&cpus));
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace piecemill
