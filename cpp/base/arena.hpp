// A fixed amount of memory that many threads fill without a lock. Nothing in it is ever freed.
#pragma once

#include <atomic>

#include "base/buffer.hpp"

namespace piecemill {

class Arena {
 public:
  // The rest of the block that one thread is filling. Threads take whole blocks, so that they
  // seldom touch the shared counter, and never write to the same cache line.
  struct Block {
    u32* next = nullptr;
    u32* end = nullptr;
  };

  explicit Arena(Table<u32> memory) : memory_(std::move(memory)) {}

  u32* data() const { return memory_.data(); }

  // Returns room for `count` numbers, at most 512, or null if the arena is full. The thread may
  // also write 32 bytes past that room, as `copy_roughly` does. The room never starts at `data()`.
  PIECEMILL_INLINE u32* take(Block& own, size_t count) {
    if (static_cast<size_t>(own.end - own.next) < count + 8) [[unlikely]] {
      const size_t start = used_.fetch_add(kBlock, std::memory_order_relaxed);
      if (start + kBlock > memory_.size()) return nullptr;
      own = {&memory_[start], &memory_[start] + kBlock};
    }
    return std::exchange(own.next, own.next + count);
  }

 private:
  static constexpr size_t kBlock = 1024;

  Table<u32> memory_;
  alignas(kCacheLines) std::atomic<size_t> used_{kCacheLines / sizeof(u32)};
};

}  // namespace piecemill
