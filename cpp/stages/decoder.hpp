// Ids to text.
//
// Python groups a chain of decoders into passes. A pass edits each token by itself, joins runs of
// byte tokens, and may then fuse everything into one token. Llama's chain is two passes:
//
//   "▁Hi" "<0xC3>" "<0xA9>"   replace "▁", read bytes, fuse   " Hié"   strip one space   "Hié"
//
// The first pass is run on the whole vocabulary once, so decoding copies ready bytes, and only a
// text's first and last tokens are edited as they come. Later passes, which nearly always get one
// fused token, run plainly.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/strings.hpp"
#include "stages/finders.hpp"

namespace piecemill {

struct TokenEdit {
  enum class Action : u8 {
    // Every `text` becomes `other`.
    kReplace,
    // Every match of `finder` becomes `other`.
    kReplaceMatches,
    // A leading `text` is dropped, or failing that `other` is put in front.
    kDropPrefix,
    // `text` is put in front.
    kPrepend,
    // Up to `start` and `stop` copies of `text` are dropped from the ends.
    kStrip,
    // The byte-level alphabet becomes bytes, unless the token is plain text.
    kUnspell,
    // A token such as <0x41> becomes its byte, and takes no further edit.
    kByte,
  } action;
  std::string text, other;
  size_t start = 0, stop = 0;
  std::shared_ptr<const Finder> finder;
};

struct DecodePass {
  // The edits for a token in each place.
  std::vector<TokenEdit> middle, first, last, only;
  // Repeated tokens are dropped before the edits, and empty ones after them.
  bool drops_repeats;
  bool fuses;

  const std::vector<TokenEdit>& edits(bool is_first, bool is_last) const {
    if (is_first) return is_last ? only : first;
    return is_last ? last : middle;
  }
};

class Decoder {
 public:
  struct Rules {
    // At least one.
    std::vector<DecodePass> passes;
    // Every token counts as the first until there is some text.
    bool first_until_text;
    // A skipped token ends a run of byte tokens.
    bool skips_end_runs;
    // One bad byte turns its whole run into U+FFFD, valid characters too.
    bool spoils_byte_runs;
  };

  // For each id, flags that say what it is.
  static constexpr u8 kKnown = 1;
  static constexpr u8 kSkipped = 2;
  // It is not spelled in the byte-level alphabet.
  static constexpr u8 kPlainText = 4;
  // It takes no edit.
  static constexpr u8 kVerbatim = 8;

  // An id that the vocabulary lacks.
  struct Unknown {
    i64 id;
  };

  struct Options {
    bool skip_special, skip_unknown, keep_bad_bytes;
  };

  Decoder(Strings tokens, std::vector<u8> flags, Rules rules);

  // Sets `out`. A byte-level vocabulary may leave bytes that are not UTF-8 in it.
  void decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const;

 private:
  // A token in the middle of a text, after the first pass. If its size has kElsewhere, its bytes
  // hold an index into `long_texts_`.
  struct alignas(16) Entry {
    static constexpr u8 kElsewhere = 0x80;
    static constexpr u8 kIsSkipped = 0x20;
    static constexpr u8 kIsByte = 0x10;
    u8 bytes[15];
    u8 size;
  };

  struct Token {
    std::string text;
    u8 flags;
  };

  bool is_dropped(i64 id, Options options) const;
  void join_ready(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  std::vector<Token> run_plainly(const DecodePass& pass, const std::vector<Token>& tokens,
                                 Options options) const;

  Strings tokens_;
  std::vector<u8> flags_;
  Rules rules_;
  // False where a later pass must see the first one's tokens apart, so that none can be ready.
  bool has_ready_tokens_;
  Table<Entry> entries_;
  Strings long_texts_;
};

}  // namespace piecemill
