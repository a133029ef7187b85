// Things that one thread uses at a time, and that are worth keeping warm from call to call.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/thread_pool.hpp"

namespace piecemill {

// Nobody ever blocks: a thread that finds a slot taken tries the next. So a lease may be held while
// Python runs, and a slot that is taken when the process forks just stays taken in the child.
template <class T>
class ObjectPool {
  // Some CPUs fetch cache lines in pairs.
  struct alignas(128) Slot {
    std::atomic<bool> taken{false};
    std::unique_ptr<T> item;

    bool take() { return !taken.exchange(true, std::memory_order_acquire); }
  };

 public:
  // A T that no other thread has, for as long as this lives.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept
        : item_(std::exchange(other.item_, nullptr)), slot_(std::exchange(other.slot_, nullptr)) {}
    Lease& operator=(Lease&& other) noexcept {
      std::swap(item_, other.item_);
      std::swap(slot_, other.slot_);
      return *this;
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (slot_ != nullptr) {
        slot_->taken.store(false, std::memory_order_release);
      } else {
        delete item_;
      }
    }

    T* get() const { return item_; }
    T* operator->() const { return item_; }

   private:
    friend ObjectPool;
    T* item_ = nullptr;
    Slot* slot_ = nullptr;
  };

  // There are slots for `threads` and for this many callers more.
  static constexpr size_t kSpare = 64;

  explicit ObjectPool(size_t threads) : slots_(threads + kSpare) {}
  ObjectPool(ObjectPool&&) noexcept = default;
  ObjectPool& operator=(ObjectPool&&) = delete;
  ~ObjectPool() {
    // After a fork, a taken slot's item may have been half way through a change.
    for (Slot& slot : slots_) {
      if (slot.taken) std::ignore = slot.item.release();
    }
  }

  // The first free slot from `first` on. A new T is made from the arguments.
  Lease borrow(size_t first, const auto&... arguments) {
    return lend(take_from(first), arguments...);
  }

  // As `borrow`, for a T that is dear to warm. With a slot taken for every CPU, some holder is not
  // running, so it is first given a few turns to finish.
  Lease borrow_patiently(size_t first, const auto&... arguments) {
    constexpr size_t kTurns = 8;
    if (slots_[first].take()) return lend(first, arguments...);
    const size_t cpus = std::min<size_t>(allowed_cpus(), slots_.size());
    for (size_t turn = 0; turn < kTurns; ++turn, std::this_thread::yield()) {
      for (size_t step = 1; step <= cpus; ++step) {
        const size_t index = (first + step) % cpus;
        if (slots_[index].take()) return lend(index, arguments...);
      }
    }
    return borrow(first, arguments...);
  }

  // The slot that this thread had last, so that busy threads never touch each other's cache lines.
  // If that is taken it moves to the lowest free one, so no more are filled than are used at once.
  PIECEMILL_INLINE Lease borrow_own(const auto&... arguments) {
    thread_local size_t home = 0;
    size_t index = home;
    if (index >= slots_.size() || !slots_[index].take()) [[unlikely]] {
      home = index = take_from(0);
    }
    return lend(index, arguments...);
  }

 private:
  size_t take_from(size_t index) {
    while (index < slots_.size() && !slots_[index].take()) ++index;
    return index;
  }

  PIECEMILL_INLINE Lease lend(size_t index, const auto&... arguments) {
    Lease lease;
    if (index >= slots_.size()) [[unlikely]] {
      lease.item_ = new T(arguments...);
      return lease;
    }
    Slot& slot = *(lease.slot_ = &slots_[index]);
    if (!slot.item) [[unlikely]] {
      slot.item = std::make_unique<T>(arguments...);
    }
    lease.item_ = slot.item.get();
    return lease;
  }

  std::vector<Slot> slots_;
};

}  // namespace piecemill
