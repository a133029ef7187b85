// A stream for the decoders that `DecodeStream` does not suit, such as CLIP's, which strips the
// text's end. It is for callers without Python, and follows `GeneralStream` in
// `piecemill.calls.stream`, which is its reference.
//
// It decodes each id behind a few earlier ones, the context, and returns the text that the id adds:
//
//   context      step          both decode to   returns
//                "a</w>"       "a"              "a"
//   "a</w>"      "photo</w>"   "a photo"        " photo"
//
// If the decoders may rewrite text that was already returned, everything waits for `flush`.
#pragma once

#include "stages/decode/decoder.hpp"

namespace piecemill {

// Each text that it returns is UTF-8, and lasts until the next call.
class GeneralStream {
 public:
  // This and `step` throw Decoder::Unknown, and `step` has then changed nothing.
  GeneralStream(const Decoder& decoder, Decoder::Options options, std::span<const i64> prompt);

  std::string_view step(i64 id);
  std::string_view flush() { return emit(release(0), true); }

 private:
  std::string decode(std::span<const i64> ids);
  // What these ids add behind the context.
  std::string added_by(std::span<const i64> ids);
  // How many of the last held ids have text that depends on what comes next.
  size_t unsettled() const;
  // Decodes the held ids, except for the last `waiting`.
  std::string release(size_t waiting);
  std::string_view emit(const std::string& bytes, bool is_final);

  const Decoder* decoder_;
  Decoder::Options options_;
  bool waits_for_end_;
  // Whether a token in the middle of a text reads the same whatever its neighbours are.
  bool is_context_free_;
  // Earlier ids that stand in for all before them, and how many bytes they decode to.
  std::vector<i64> context_;
  size_t context_size_ = 0;
  // Whether the context will do for the rest of the text.
  bool in_middle_ = false;
  // Ids whose text may still change.
  std::vector<i64> held_;
  // The bytes so far of a character that is not yet whole.
  std::string partial_;
  // How the prompt's unsettled end reads by itself. That text was the prompt's, so it is left
  // out.
  std::string shown_;
  std::string text_;
  Buffer<u8> room_;
};

}  // namespace piecemill
