// A C caller's options, checked and turned into what the engine takes.
#pragma once

#include "compiled/tables.hpp"
#include "piecemill.h"

namespace piecemill {

inline void expect(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// The caller's options as this release knows them. `given` may be null, and may be older or newer
// than this library.
piecemill_options read_options(const piecemill_options* given);

// Where the caller wants an error's message, even if the other options are refused. May be empty.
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

  // It lasts as long as this.
  const Plan& plan(bool paired);
  Padding padding() const;

 private:
  const Presets& presets_;
  piecemill_options options_;
  bool given_;
  Plan plan_;
};

}  // namespace piecemill
