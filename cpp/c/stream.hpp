// The stream behind `piecemill_stream`. It accepts several ids in a step, and runs the fast
// `DecodeStream` if that supports the decoder, or else `GeneralStream`.
#pragma once

#include <variant>

#include "stages/decode/decode_stream.hpp"
#include "stages/decode/general_stream.hpp"

namespace piecemill {

// Each text that it returns is UTF-8, and is valid until the next call.
class TextStream {
 public:
  // The constructor and `step` throw Decoder::Unknown. A step that throws changes nothing.
  TextStream(const Decoder& decoder, Decoder::Options options, std::span<const i64> prompt);

  const std::string& step(std::span<const i32> ids);
  const std::string& flush();

 private:
  using State = std::variant<DecodeStream, GeneralStream>;

  void append(std::string_view piece);

  const Decoder* decoder_;
  Decoder::Options options_;
  State state_;
  std::string text_;
};

}  // namespace piecemill
