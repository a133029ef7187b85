// Ids to text, one at a time. `GeneralStream` in `piecemill.calls.stream` is the reference.
//
// This takes the decoders in which a token's text never depends on a later token, which are nearly
// all. Past a text's opening, such a stream has to remember only a character that is not yet whole:
//
//   step     "▁caf"   "<0xC3>"   "<0xA9>"   "▁au"
//   says     " caf"   ""         "é"        " au"
//   holds             C3
#pragma once

#include "stages/decode/decoder.hpp"

namespace piecemill {

// Each text that it returns lasts until the next call, and may have bytes that are not UTF-8.
class DecodeStream {
 public:
  static bool suits(const Decoder& decoder);

  // This and `step` throw Decoder::Unknown, and `step` has then changed nothing.
  DecodeStream(const Decoder& decoder, Decoder::Options options, std::span<const i64> prompt);

  std::string_view step(i64 id) {
    return is_plain_ && is_whole(id) ? decoder_->ready(id).text : step_with_care(id);
  }

  // While the stream is plain, a whole token says just its own text, and the stream stays plain.
  bool is_plain() const { return is_plain_; }
  bool is_whole(i64 id) const {
    const Decoder::Entry& entry = decoder_->entry_of(id);
    return entry.tag <= Decoder::Entry::kSize && unfinished(view_of(entry.bytes, entry.tag)) == 0;
  }

  void prefetch_token(i64 id) const { decoder_->prefetcher()(id); }

  std::string_view flush();

 private:
  std::string_view step_with_care(i64 id);
  void release(size_t size);
  std::string_view say();

  const Decoder* decoder_;
  Decoder::Options options_;
  bool is_first_ = true;
  // What the decoder strips from the start of the text, and how many more times.
  std::string_view stripped_;
  size_t strips_left_ = 0;
  std::string held_;
  bool holds_byte_tokens_ = false;
  // How the prompt's broken end reads. It was the prompt's, so it is not said if it stays broken.
  std::string shown_;
  // Whether none of the above bears on the next token.
  bool is_plain_ = false;
  std::string said_;
};

}  // namespace piecemill
