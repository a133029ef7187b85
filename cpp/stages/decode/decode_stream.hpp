// Decodes ids one at a time, for streaming. `GeneralStream` in `piecemill.calls.stream` is the
// reference implementation.
//
// This class handles the decoders in which a token's text never depends on a later token, which is
// nearly all of them. After the start of a text, the only state is an incomplete UTF-8 character:
//
//   step     "▁caf"   "<0xC3>"   "<0xA9>"   "▁au"
//   returns  " caf"   ""         "é"        " au"
//   holds             C3
#pragma once

#include "stages/decode/decoder.hpp"

namespace piecemill {

// A returned text is valid until the next call, and may contain invalid UTF-8.
class DecodeStream {
 public:
  // Whether this class can handle the decoder. If not, use GeneralStream.
  static bool suits(const Decoder& decoder);

  // The constructor and `step` may throw Decoder::Unknown. The stream is then unchanged by `step`.
  DecodeStream(const Decoder& decoder, Decoder::Options options, std::span<const i64> prompt);

  std::string_view step(i64 id) {
    return is_plain_ && is_whole(id) ? decoder_->ready(id).text : step_slowly(id);
  }

  // The fast path. The stream is plain when no earlier token affects the next. A token is whole
  // when it is ordinary and ends with a complete character. A whole token in a plain stream adds
  // just its own text, and the stream stays plain.
  bool is_plain() const { return is_plain_; }
  bool is_whole(i64 id) const {
    const Decoder::Entry& entry = decoder_->entry_of(id);
    return entry.tag <= Decoder::Entry::kSize && unfinished(view_of(entry.bytes, entry.tag)) == 0;
  }

  void prefetch_token(i64 id) const { decoder_->prefetcher()(id); }

  std::string_view flush();

 private:
  std::string_view step_slowly(i64 id);
  void release(size_t size);
  std::string_view finish_output();

  const Decoder* decoder_;
  Decoder::Options options_;
  bool is_first_ = true;
  // What the decoder strips from the start of the text, and how many more times.
  std::string_view stripped_;
  size_t strips_left_ = 0;
  // The bytes of an incomplete character, which have not been returned yet.
  std::string held_;
  bool holds_byte_tokens_ = false;
  // If the prompt ends in an incomplete character, this is how that decodes (as U+FFFD). It belongs
  // to the prompt, so it is left out of the output if the character is never completed.
  std::string prompt_tail_;
  // True if none of the state above affects the next token.
  bool is_plain_ = false;
  std::string output_;
};

}  // namespace piecemill
