// Everything between a caller's string and the model: added tokens, normalizers and splitters.
#pragma once

#include <optional>

#include "stages/added_tokens.hpp"
#include "stages/finders.hpp"

namespace piecemill {

// A caller's string, in the form in which it already lies in memory.
struct Source {
  enum Form : u8 { kAscii, kLatin1, kUcs2, kUcs4, kUtf8 };
  const void* data = nullptr;
  // In units of the form.
  u32 size = 0;
  Form form = kAscii;

  // Starts loading the first few kilobytes from `begin` on. A caller's text is seldom in cache.
  void prefetch_range(size_t begin, size_t end) const {
    const size_t shift = form == kUcs2 ? 1 : form == kUcs4 ? 2 : 0;
    const size_t stop = std::min(end << shift, (begin << shift) + 4096);
    for (size_t at = begin << shift; at < stop; at += 64)
      prefetch(static_cast<const u8*>(data) + at);
  }
};

// A source has a lone surrogate or is not UTF-8.
struct MalformedText : std::exception {};

// Receives a text's added tokens and words in order.
class Consumer {
 public:
  // `in_words` says that the match is spelled as the model's words are, with spaces for a marker.
  virtual void added_token(u32 id, Text matched, bool in_words) = 0;
  // With `one_word`, the cuts are only for speed. `opens` is false if that word began earlier.
  virtual void words(Text text, const Cuts& cuts, bool one_word, bool opens) = 0;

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

// One chunk of a source.
struct Chunk {
  const Source& source;
  size_t begin, end;
  // The index of its first character, if origins are wanted. It moves on to the next chunk's.
  u32* next_origin;
};

class Pipeline {
 public:
  // A step of splitting is a rewrite of each word so far, or a further cut.
  struct Step {
    std::shared_ptr<const Rewrite> rewrite;
    std::shared_ptr<const Splitter> splitter;
  };

  struct Parts {
    AddedMatcher raw_tokens;
    std::vector<std::shared_ptr<const Rewrite>> normalizers;
    AddedMatcher normalized_tokens;
    std::vector<Step> steps;
    // Text in which `unusual` finds something takes the other steps.
    AddedMatcher unusual;
    std::vector<Step> fallback_steps;
    // Some step asks whether a word is the first, after others have moved things.
    bool needs_origins;
    bool allows_chunks;
    // The normalizers leave a space where the home library's write a marker.
    bool unmarks_spaces;
  };

  Pipeline() = default;
  explicit Pipeline(Parts parts) : parts_(std::move(parts)) {}
  // With `takes_bytes`, the model can have words that are not whole characters.
  void transfer(Archive& archive, bool takes_bytes);

  bool allows_chunks() const { return parts_.allows_chunks; }

  // The first place from `from` on where the source can be cut into chunks that give the same
  // words apart as together, or its size.
  size_t next_cut(const Source& source, size_t from) const;

  // A chunk must start and end at such places.
  void walk(const Chunk& chunk, const Parsing& parsing, Consumer& consumer,
            PipelineScratch& scratch) const;

 private:
  bool can_cut(CutPoint cut_point) const;
  void split(Text text, Place place, Consumer& consumer, PipelineScratch& scratch) const;

  Parts parts_{};
};

}  // namespace piecemill
