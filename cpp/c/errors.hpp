// Turns exceptions into the codes and messages of piecemill.h.
#pragma once

#include <stdexcept>

#include "piecemill.h"

namespace piecemill {

struct TablesOfAnotherRelease : std::runtime_error {
  TablesOfAnotherRelease()
      : std::runtime_error(
            "another release of piecemill built its tables; compile it again with this one: "
            "piecemill compile -m FILE -o FILE") {}
};

// Writes the current exception's message to the thread's buffer, and to the caller's buffer if the
// options have one. Returns the error code. `path` is the file being opened, if any.
int report_exception(const piecemill_options* options, const char* path) noexcept;

const char* threads_last_error() noexcept;

// Returns work(), or an error code if it throws.
template <class Work>
auto guarded(const piecemill_options* options, const Work& work,
             const char* path = nullptr) noexcept -> decltype(work()) {
  try {
    return work();
  } catch (...) {
    return report_exception(options, path);
  }
}

}  // namespace piecemill
