// A pool of objects, such as buffers, that one thread uses at a time and that are worth
// reusing from call to call.
#pragma once

#include <atomic>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "base/common.hpp"

namespace piecemill {

// No thread ever blocks: one that finds a slot taken tries the next. So a lease can safely be held
// while Python code runs, and a slot that is taken during a fork just stays taken in the child.
template <class T>
class ObjectPool {
  struct alignas(kCacheLines) Slot {
    std::atomic<bool> taken{false};
    std::unique_ptr<T> item;

    bool take() { return !taken.exchange(true, std::memory_order_acquire); }
  };

 public:
  // Exclusive use of one T, which returns to the pool when the lease is destroyed.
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

  // The pool has `threads` slots plus this many for concurrent callers. If all are taken, a lease
  // gets a temporary T.
  static constexpr size_t kSpare = 64;

  explicit ObjectPool(size_t threads) : slots_(threads + kSpare) {}
  ObjectPool(ObjectPool&&) noexcept = default;
  ObjectPool& operator=(ObjectPool&&) = delete;
  ~ObjectPool() {
    // A slot that is still taken was in use during a fork. Its item may be half updated, so it is
    // leaked rather than destroyed.
    for (Slot& slot : slots_) {
      if (slot.taken) std::ignore = slot.item.release();
    }
  }

  // Leases the first free slot at or after `first`.
  Lease borrow(size_t first) { return make_lease(take_from(first)); }

  // Leases the slot that this thread used last, so that busy threads never touch each other's cache
  // lines. If that slot is taken, the thread moves to the lowest free one, so the pool creates no
  // more objects than are in use at once.
  PIECEMILL_INLINE Lease borrow_own() {
    thread_local size_t last_used = 0;
    size_t index = last_used;
    if (index >= slots_.size() || !slots_[index].take()) [[unlikely]] {
      last_used = index = take_from(0);
    }
    return make_lease(index);
  }

  // Calls visit(object) for each object that is not in use. `visit` must not throw.
  void for_idle(const auto& visit) {
    for (Slot& slot : slots_) {
      if (!slot.take()) continue;
      if (slot.item) visit(*slot.item);
      slot.taken.store(false, std::memory_order_release);
    }
  }

 private:
  size_t take_from(size_t index) {
    while (index < slots_.size() && !slots_[index].take()) ++index;
    return index;
  }

  PIECEMILL_INLINE Lease make_lease(size_t index) {
    Lease lease;
    if (index >= slots_.size()) [[unlikely]] {
      lease.item_ = new T();
      return lease;
    }
    Slot& slot = *(lease.slot_ = &slots_[index]);
    if (!slot.item) [[unlikely]] {
      slot.item = std::make_unique<T>();
    }
    lease.item_ = slot.item.get();
    return lease;
  }

  std::vector<Slot> slots_;
};

}  // namespace piecemill
