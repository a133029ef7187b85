// Streaming decoding for the decoders that the faster `DecodeStream` cannot run, such as CLIP's,
// which strips the text's end. It serves callers without Python, and must give the same results as
// `GeneralStream` in `piecemill.calls.stream`.
//
// Each step decodes a few earlier ids, the context, together with the new id. It then removes the
// context's own text and returns the rest:
//
//   context      step          both decode to   returns
//                "a</w>"       "a"              "a"
//   "a</w>"      "photo</w>"   "a photo"        " photo"
//
// If the decoders may rewrite text that was already returned, all text is held until `flush`.
#pragma once

#include "stages/decode/decoder.hpp"

namespace piecemill {

// Each returned text is valid UTF-8, and its memory stays valid until the next call.
class GeneralStream {
 public:
  // The constructor and `step` throw Decoder::Unknown for an unknown id. A step that throws leaves
  // the stream unchanged.
  GeneralStream(const Decoder& decoder, Decoder::Options options, std::span<const i64> prompt);

  std::string_view step(i64 id);
  std::string_view flush() { return emit(release(0), true); }

 private:
  std::string decode(std::span<const i64> ids);
  // The text that these ids add when they are decoded after the context.
  std::string added_by(std::span<const i64> ids);
  // How many of the last held ids have text that depends on what comes next.
  size_t unsettled() const;
  // Decodes the held ids, except for the last `waiting`.
  std::string release(size_t waiting);
  std::string_view emit(const std::string& bytes, bool is_final);

  const Decoder* decoder_;
  Decoder::Options options_;
  bool waits_for_end_;
  // Whether a token in the middle of a text decodes the same whatever its neighbours are.
  bool is_context_free_;
  // A few earlier ids that affect later text just as all earlier ids would, and how many bytes they
  // decode to.
  std::vector<i64> context_;
  size_t context_size_ = 0;
  // Whether the context is final, so that later steps need not update it.
  bool in_middle_ = false;
  // Ids whose text may still change.
  std::vector<i64> held_;
  // The first bytes of an incomplete UTF-8 character.
  std::string partial_;
  // The text of the ids and bytes that were still held back when the prompt ended. It belongs to
  // the prompt, so it is removed from the start of the output.
  std::string shown_;
  std::string text_;
  Buffer<u8> room_;
};

}  // namespace piecemill
