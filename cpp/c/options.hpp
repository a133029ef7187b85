// A C caller's options, checked and turned into what the engine takes.
#pragma once

#include "compiled/tables.hpp"
#include "piecemill.h"

namespace piecemill {

inline void expect(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

class CallOptions {
 public:
  // `given` may be null, and may be older or newer than this library.
  CallOptions(const Presets& presets, const piecemill_options* given);

  // It lasts as long as this.
  const Plan& plan(bool paired);
  Padding padding() const;
  Decoder::Options decoding() const {
    return {options_.keep_special_tokens == 0, options_.skip_unknown_ids != 0, false};
  }

 private:
  const Presets& presets_;
  piecemill_options options_{};
  bool given_;
  Plan plan_;
};

}  // namespace piecemill
