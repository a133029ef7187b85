// Validates a C caller's `piecemill_options`, and converts them to the engine's and the decoder's.
#pragma once

#include "compiled/tables.hpp"
#include "piecemill.h"

namespace piecemill {

inline void expect(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// Copies the caller's options into this release's struct. `given` may be null, and may come from an
// older or a newer header than this library's.
piecemill_options read_options(const piecemill_options* given);

// The caller's buffer for error messages, or an empty span. It works even if other options are bad.
std::span<char> error_buffer(const piecemill_options* given) noexcept;

inline Decoder::Options decoding(const piecemill_options* given) {
  const piecemill_options options = read_options(given);
  return {options.keep_special_tokens == 0, options.skip_unknown_ids != 0, false};
}

// The options of a call that encodes.
class CallOptions {
 public:
  CallOptions(const Presets& presets, const piecemill_options* given)
      : presets_(presets), options_(read_options(given)), given_(given != nullptr) {}

  // The returned plan is valid for as long as this object.
  const Plan& plan(bool paired);
  Padding padding() const;

 private:
  const Presets& presets_;
  piecemill_options options_;
  bool given_;
  Plan plan_;
};

}  // namespace piecemill
