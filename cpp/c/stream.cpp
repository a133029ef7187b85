#include "c/stream.hpp"

namespace piecemill {

TextStream::TextStream(const Decoder& decoder, Decoder::Options options,
                       std::span<const i64> prompt)
    : decoder_(&decoder),
      options_(options),
      state_(DecodeStream::suits(decoder) ? State(DecodeStream(decoder, options, prompt))
                                          : State(GeneralStream(decoder, options, prompt))) {}

const std::string& TextStream::step(std::span<const i32> ids) {
  for (const i32 id : ids) decoder_->check(id, options_);
  text_.clear();
  for (const i32 id : ids) append(std::visit([&](auto& state) { return state.step(id); }, state_));
  return text_;
}

const std::string& TextStream::flush() {
  text_.clear();
  append(std::visit([](auto& state) { return state.flush(); }, state_));
  return text_;
}

// Invalid UTF-8 is replaced in each id's text separately, so that the result does not depend on how
// the caller groups ids into steps.
void TextStream::append(std::string_view piece) {
  std::string repaired(piece);
  repair_text(repaired);
  text_ += repaired;
}

}  // namespace piecemill
