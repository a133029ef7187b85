// Lets a caller stop long work, as Ctrl-C does, without handing a callback down to every loop.
#pragma once

#include <functional>

namespace piecemill {

// A callback that checks whether the work should stop, and throws if so.
using Poll = std::function<void()>;

// While this object exists, `checkpoint` on the same thread calls `poll`, which must outlive the
// object. A null `poll` turns polling off.
class Interruptible {
 public:
  explicit Interruptible(const Poll* poll);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  // The poll of the enclosing scope, which the destructor restores.
  const Poll* outer() const { return outer_; }

 private:
  const Poll* outer_;
};

// Runs this thread's poll, if any. Every loop that can run for long calls this every few kilobytes.
void checkpoint();

}  // namespace piecemill
