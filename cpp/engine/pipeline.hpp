// Everything between a caller's string and the model: added tokens, normalizers and pre-tokenizers.
#pragma once

#include <optional>

#include "stages/added_tokens.hpp"
#include "stages/finders.hpp"

namespace piecemill {

// A view of a caller's string in its original encoding, which is UTF-8 or one of Python's own.
struct Source {
  enum Form : u8 { kAscii, kLatin1, kUcs2, kUcs4, kUtf8 };
  const void* data = nullptr;
  // The number of code units: bytes for UTF-8, and characters for the other forms.
  u32 size = 0;
  Form form = kAscii;

  // Prefetches up to 4 kB from `begin` on, because a caller's text is seldom in the CPU's cache.
  void prefetch_range(size_t begin, size_t end) const {
    const size_t shift = form == kUcs2 ? 1 : form == kUcs4 ? 2 : 0;
    const size_t stop = std::min(end << shift, (begin << shift) + 4096);
    for (size_t at = begin << shift; at < stop; at += 64)
      prefetch(static_cast<const u8*>(data) + at);
  }
};

// Thrown when a source has a lone surrogate or invalid UTF-8.
struct MalformedText : std::exception {};

// Receives a text's added tokens and words in order.
class Consumer {
 public:
  // With `in_words`, the matched text is in the same form as the model's words: it has a space
  // where the normalizers would have written "▁" (see `Spelling`).
  virtual void added_token(u32 id, Text matched, bool in_words) = 0;
  // With `one_word`, the cuts exist only for speed, and `tokenizers` would see the text as a single
  // word. `opens` is false if the text continues from the previous chunk.
  virtual void words(Text text, const Cuts& cuts, bool one_word, bool opens) = 0;
  // An unfinished chunk ends with the start of a word. Returns how many of its bytes to pass on.
  virtual size_t settled_size(std::string_view /*start*/) { return 0; }

 protected:
  Consumer() = default;
  ~Consumer() = default;
};

struct PipelineScratch {
  StageScratch stage;
  TextBuffer raw, normalized[2], split[2], piece;
  Cuts cuts[2];
  Buffer<AddedMatcher::Match> matches[3];
};

// A range of a source that goes through the pipeline in one pass.
struct Chunk {
  const Source& source;
  size_t begin, end;
  // Null unless offsets are wanted. Otherwise it points to the index of the chunk's first
  // character, and `walk` advances that past the chunk.
  u32* next_origin;
  // Whether `end` is a stop rather than a cut point. No chunk can follow such a one.
  bool unfinished = false;
};

class Pipeline {
 public:
  // One step of pre-tokenization, which either rewrites each word so far or cuts the words further.
  // Exactly one of the two fields is set.
  struct Step {
    std::shared_ptr<const Rewrite> rewrite;
    std::shared_ptr<const Splitter> splitter;
  };

  struct Parts {
    AddedMatcher raw_tokens;
    std::vector<std::shared_ptr<const Rewrite>> normalizers;
    AddedMatcher normalized_tokens;
    std::vector<Step> steps;
    // `steps` may be optimized on the assumption that certain strings, such as a literal "▁" or a
    // special token's text, do not occur. A text in which this finds one takes `fallback_steps`.
    AddedMatcher fallback_triggers;
    std::vector<Step> fallback_steps;
    // Whether origins must be tracked even without offsets. Metaspace's prepend scheme "first"
    // needs them to recognize the text's first word after earlier steps have changed the text.
    bool needs_origins;
    // Whether a text may be cut into chunks at all.
    bool allows_chunks;
    // Whether our normalizers leave a space where the tokenizer's own would write a marker like
    // "▁".
    bool unmarks_spaces;
  };

  Pipeline() = default;
  explicit Pipeline(Parts parts) : parts_(std::move(parts)) {}
  // `takes_bytes` says that the model is byte-level, so words may start or end inside a character.
  void transfer(Archive& archive, bool takes_bytes);

  bool allows_chunks() const { return parts_.allows_chunks; }

  // Returns the first cut point from `from` to about `until`, or else the source's size. A cut
  // point is a place where encoding the two sides separately gives the same ids as the whole.
  size_t next_cut(const Source& source, size_t from, size_t until = ~size_t{0}) const;

  // Like `next_cut`, but finds a stop, which may be inside a word. The text up to a stop gives the
  // first ids of the whole text, but leaves out a few at its end.
  size_t next_stop(const Source& source, size_t from) const;

  // Runs a chunk through all stages, and passes its added tokens and words to the consumer. The
  // chunk must start and end at cut points or at the ends of the source.
  void walk(const Chunk& chunk, const Parsing& parsing, Consumer& consumer,
            PipelineScratch& scratch) const;

 private:
  const Step* first_splitter(CutPoint& cut_point) const;
  size_t search(const Source& source, size_t from, size_t until, const auto& accepts) const;
  void split(Text text, Place place, Consumer& consumer, PipelineScratch& scratch) const;

  Parts parts_{};
};

}  // namespace piecemill
