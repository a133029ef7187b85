#include "base/interrupt.hpp"

#include <utility>

namespace piecemill {
namespace {

thread_local const Poll* current = nullptr;

}  // namespace

Interruptible::Interruptible(const Poll* poll) : outer_(std::exchange(current, poll)) {}

Interruptible::~Interruptible() { current = outer_; }

void checkpoint() {
  const Poll* const poll = current;
  if (poll == nullptr) return;
  // A poll may run a signal handler that itself encodes.
  const Interruptible none(nullptr);
  (*poll)();
}

}  // namespace piecemill
