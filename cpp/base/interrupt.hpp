// Lets a caller stop long work, as Ctrl-C does, without handing a callback down to every loop.
#pragma once

#include <functional>

namespace piecemill {

// It throws to stop the work.
using Poll = std::function<void()>;

// While it lives, `checkpoint` on this thread calls `poll`, which must outlive it. Null is none.
class Interruptible {
 public:
  explicit Interruptible(const Poll* poll);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  // The poll that this one hides.
  const Poll* outer() const { return outer_; }

 private:
  const Poll* outer_;
};

// Any loop that can run for long calls this every few kilobytes.
void checkpoint();

}  // namespace piecemill
