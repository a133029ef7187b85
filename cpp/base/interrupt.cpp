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
  // The poll may run a signal handler that itself encodes text, which must not poll recursively.
  const Interruptible none(nullptr);
  (*poll)();
}

}  // namespace piecemill
