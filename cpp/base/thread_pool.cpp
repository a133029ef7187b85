#include "base/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <condition_variable>
#include <exception>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace piecemill {
namespace {

using Clock = std::chrono::steady_clock;

// Yields until `is_done` or the deadline. Returns the last result of `is_done`.
bool spin_until(Clock::time_point deadline, const auto& is_done) {
  for (; !is_done(); std::this_thread::yield()) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

// One call's tasks. It lives on the caller's stack, and each thread takes the next index in turn.
class Job {
 public:
  Job(size_t count, const Task& task) : count_(count), task_(task) {}

  size_t tasks_left() const {
    return count_ - std::min(count_, next_.load(std::memory_order_relaxed));
  }

  // Returns false once no task is left.
  bool run_one(u32 worker) {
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
  alignas(kCacheLines) std::atomic<size_t> next_{0};
  alignas(kCacheLines) size_t count_;
  const Task& task_;
  std::atomic<bool> interrupted_{false};
  std::mutex mutex_;
  std::exception_ptr interruption_, error_;
  size_t failed_ = 0;
};

// A job that helpers may join. It changes only under the pool's mutex.
struct Offer {
  Job& job;
  u32 most_helpers;
  // How many CPUs the caller may use.
  u32 cpus;
  Afterwards afterwards;
  // Which `worker` numbers are in use. A helper takes the lowest free one, so that small calls keep
  // using the same few workspaces.
  std::bitset<kMostThreads> seats{1};
  // The caller returns once this is 0, so lowering it is a helper's last use of the offer.
  std::atomic<u32> helpers{0};
};

// A helper is working on a job, searching for one, or asleep. Whenever a job is offered, working
// helpers choose again after their current task, which shares them evenly among the callers.
class Pool {
 public:
  void offer(Offer& offered) {
    {
      const auto lock = locked();
      offers_.push_back(&offered);
      ++working_;
      recruit();
    }
    ++news_;
  }

  // Removes the offer, and waits until no helper is still working on it.
  void withdraw(Offer& offered, const Poll& while_waiting) {
    {
      const auto lock = locked();
      std::erase(offers_, &offered);
      --working_;
      recruit();
    }
    const auto all_left = [&] { return offered.helpers == 0; };
    if (spin_until(Clock::now() + kSpinTime, all_left)) return;
    constexpr auto kBetweenPolls = std::chrono::milliseconds(20);
    for (; !all_left(); while_waiting()) {
      auto lock = locked();
      helper_left_.wait_for(lock, kBetweenPolls, all_left);
    }
  }

  std::mutex& fork_safe_mutex() { return fork_safe_mutex_; }

  // Helpers exit after their current task, and each job's caller runs its remaining tasks. With no
  // helpers left, Python does not warn about forking with threads.
  void before_fork() {
    forking_.lock();
    {
      const auto lock = locked();
      stopping_ = true;
    }
    ++news_;
    wake_up_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    fork_safe_mutex_.lock();
    mutex_.lock();
    threads_.clear();
    searching_ = asleep_ = wake_ups_ = 0;
  }
  // The child's copy stays stopped. It is unlocked in case a signal handler forked during a call.
  void after_fork(bool in_child) {
    stopping_ = in_child;
    mutex_.unlock();
    fork_safe_mutex_.unlock();
    forking_.unlock();
  }

 private:
  // The mutex is mostly held for far less time than it takes to sleep on it and be woken.
  std::unique_lock<std::mutex> locked() {
    constexpr int kTries = 200;
    std::unique_lock lock(mutex_, std::defer_lock);
    for (int tries = 0; tries < kTries; ++tries) {
      if (lock.try_lock()) return lock;
    }
    lock.lock();
    return lock;
  }

  size_t vacancies(const Offer& offered) const {
    return std::min<size_t>({offered.most_helpers - offered.helpers, offered.job.tasks_left(),
                             offered.cpus - std::min(offered.cpus, working_)});
  }

  // Wakes or starts up to two helpers, if there are vacancies for them. Each does the same when it
  // joins a job. So their number doubles at each step, and stops growing when the tasks run out.
  void recruit() {
    size_t wanted = 0;
    for (const Offer* offered : offers_) wanted = std::max(wanted, vacancies(*offered));
    for (int woken = 0; woken < 2 && searching_ < wanted && !stopping_; ++woken, ++searching_) {
      if (asleep_ > wake_ups_) {
        ++wake_ups_;
        wake_up_.notify_one();
        continue;
      }
      try {
        threads_.emplace_back(&Pool::help, this);
      } catch (const std::exception&) {
        return;  // The system cannot start more threads, so the existing ones do the work.
      }
    }
  }

  // Of the offers with a vacancy, returns the one with the fewest helpers.
  Offer* neediest() const {
    Offer* best = nullptr;
    for (Offer* offered : offers_) {
      if (vacancies(*offered) > 0 && (best == nullptr || offered->helpers < best->helpers))
        best = offered;
    }
    return best;
  }

  // Runs the offer's tasks until they run out or there is news.
  void work_on(Offer& offered, u64 seen, std::unique_lock<std::mutex>& lock) {
    u32 seat = 1;
    while (offered.seats[seat]) ++seat;
    offered.seats[seat] = true;
    ++offered.helpers;
    ++working_;
    --searching_;
    recruit();
    lock.unlock();
    {
      const Poll poll = [&] { offered.job.stop_if_interrupted(); };
      const Interruptible scope(&poll);
      while (offered.job.run_one(seat) && news_ == seen) {
      }
    }
    lock = locked();
    --working_;
    ++searching_;
    offered.seats[seat] = false;
    if (--offered.helpers == 0) helper_left_.notify_all();
  }

  void help() {
    Clock::time_point awake_until;
    for (auto lock = locked(); !stopping_;) {
      const u64 seen = news_;
      if (Offer* const offered = neediest()) {
        const bool spins = offered->afterwards == Afterwards::kSpin;
        work_on(*offered, seen, lock);
        awake_until = spins ? Clock::now() + kSpinTime : Clock::time_point();
      } else if (Clock::now() < awake_until) {
        lock.unlock();
        spin_until(awake_until, [&] { return news_ != seen; });
        lock = locked();
      } else {
        --searching_;
        ++asleep_;
        wake_up_.wait(lock, [&] { return wake_ups_ > 0 || stopping_; });
        --asleep_;
        --wake_ups_;
      }
    }
  }

  // Counts the offers so far. Helpers watch it without the mutex.
  alignas(kCacheLines) std::atomic<u64> news_{0};
  // Guards the fields from here to `threads_`.
  alignas(kCacheLines) std::mutex mutex_;
  // Callers count as working too.
  u32 working_ = 0;
  // A helper counts as searching from the moment that it is told to wake up.
  u32 searching_ = 0;
  u32 asleep_ = 0;
  u32 wake_ups_ = 0;
  bool stopping_ = false;
  std::vector<Offer*> offers_;
  std::vector<std::thread> threads_;
  std::condition_variable wake_up_, helper_left_;
  std::mutex forking_, fork_safe_mutex_;
};

// The pool is never destroyed, as helpers may still be asleep in it when the process exits. A
// forked child creates a new one.
Pool*& pool() {
  static Pool* instance = [] {
#ifndef _WIN32
    pthread_atfork([] { pool()->before_fork(); }, [] { pool()->after_fork(false); },
                   [] { std::exchange(pool(), new Pool)->after_fork(true); });
#endif
    return new Pool;
  }();
  return instance;
}

// The pool is created at import, so that a fork cannot happen while it is half constructed.
[[maybe_unused]] const Pool* const kFirstPool = pool();  // NOLINT(*-throwing-static-initialization)

}  // namespace

void run_tasks(size_t count, u32 threads, const Task& task, Afterwards afterwards) {
  threads = static_cast<u32>(std::min<size_t>({threads, count, kMostThreads}));
  Job job(count, task);
  // Only the calling thread may run its own poll. If the poll throws, the job records that, and the
  // helpers stop at their next checkpoint.
  const Poll* own = nullptr;
  const Poll poll = [&] {
    job.poll_caller(own);
    job.stop_if_interrupted();
  };
  const Interruptible scope(&poll);
  own = scope.outer();
  Pool* const helpers = pool();
  const bool shared = threads > 1;
  Offer offer{job, threads - 1, shared ? allowed_cpus() : 1, afterwards};
  if (shared) helpers->offer(offer);
  while (job.run_one(0)) {
  }
  if (shared) {
    const Interruptible none(nullptr);
    helpers->withdraw(offer, [&] { job.poll_caller(own); });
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

std::mutex& fork_safe_mutex() { return pool()->fork_safe_mutex(); }

}  // namespace piecemill
