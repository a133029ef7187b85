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

// How long an idle worker spins before it sleeps. This spans the gap between a server's batches,
// because waking a sleeping thread costs more.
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

  // Runs the calling thread's poll. An exception from it takes priority over any task's exception.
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

// The workers run one job at a time, which is handed over without a lock. `submit` stores the job
// and increments `epoch_`, which idle workers watch, first spinning and then sleeping. A worker
// increments `inside_` before it reads `job_`, and `withdraw` clears `job_` before it reads
// `inside_`. So a worker either finds no job or is waited for, and no worker touches a job whose
// call has returned.
class Pool {
 public:
  // Returns false if another caller is using the workers.
  bool submit(Job& job, u32 workers) {
    if (taken_.exchange(true)) return false;
    job_ = &job;
    ++epoch_;
    if (started_ < workers) start(workers);
    if (sleepers_ > 0) wake();
    return true;
  }

  // Removes the job, and waits until no worker is still running it.
  void withdraw(const Poll& while_waiting) {
    job_ = nullptr;
    while (inside_ > 0) {
      while_waiting();
      std::this_thread::yield();
    }
    taken_ = false;
  }

  // Workers exit after their current task, and the job's caller runs the remaining tasks. With no
  // workers left, Python does not warn about forking with threads, and the child inherits no held
  // lock.
  void before_fork() {
    workers_mutex_.lock();
    stopping_ = true;
    wake();
    for (std::thread& thread : workers_) thread.join();
    workers_.clear();
    started_ = 0;
    stopping_ = false;
  }
  void after_fork_in_parent() { workers_mutex_.unlock(); }

 private:
  void start(u32 workers) {
    const std::scoped_lock lock(workers_mutex_);
    try {
      while (workers_.size() < workers) {
        workers_.emplace_back(&Pool::worker_loop, this, static_cast<u32>(workers_.size() + 1));
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system cannot start more threads, so the existing ones do the work.
    }
    started_ = workers;
  }

  void wake() {
    const std::scoped_lock lock(sleep_mutex_);
    wake_up_.notify_all();
  }

  void worker_loop(u32 worker) {
    while (!stopping_) {
      const u64 seen = epoch_;
      ++inside_;
      if (Job* job = job_) {
        const Poll poll = [job] { job->stop_if_interrupted(); };
        const Interruptible scope(&poll);
        while (!stopping_ && job->run_one(worker)) {
        }
      }
      --inside_;
      const auto has_news = [&] { return epoch_ != seen || stopping_; };
      const auto spin_until = std::chrono::steady_clock::now() + kSpin;
      while (!has_news() && std::chrono::steady_clock::now() < spin_until)
        std::this_thread::yield();
      if (has_news()) continue;
      std::unique_lock lock(sleep_mutex_);
      ++sleepers_;
      wake_up_.wait(lock, has_news);
      --sleepers_;
    }
  }

  std::atomic<bool> taken_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<Job*> job_{nullptr};
  std::atomic<u64> epoch_{0};
  std::atomic<u32> inside_{0};
  std::atomic<u32> sleepers_{0};
  std::atomic<u32> started_{0};
  std::mutex sleep_mutex_;
  std::condition_variable wake_up_;
  // Guards `workers_`, and is held across a fork.
  std::mutex workers_mutex_;
  std::vector<std::thread> workers_;
};

// The pool is never destroyed, as workers may still be asleep in it when the process exits. A
// forked child creates a new one.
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

// The pool is created at import, so that a fork cannot happen while it is half constructed.
[[maybe_unused]] const Pool* const kFirstPool = pool();  // NOLINT(*-throwing-static-initialization)

}  // namespace

void run_tasks(size_t count, u32 threads, const Task& task) {
  threads = static_cast<u32>(std::min<size_t>({threads, count, kMostThreads}));
  Job job(count, threads, task);
  Pool* workers = pool();
  const bool shared = threads > 1 && workers->submit(job, threads - 1);
  // Only the calling thread may run its own poll. If the poll throws, the job records that, and the
  // workers stop at their next checkpoint.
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
    workers->withdraw([&] { job.poll_caller(own); });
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
