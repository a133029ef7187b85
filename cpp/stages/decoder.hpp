// Ids to text, for decoder chains that work on one token at a time.
//
// Python turns the chain into lists of edits. They are run on the whole vocabulary once, so that
// decoding copies ready bytes; only a text's first and last tokens are edited as they come.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/vocab.hpp"

namespace piecemill {

struct TokenEdit {
  enum class Kind : u8 {
    // Every `text` becomes `other`.
    kReplace,
    // A leading `text` is dropped, or failing that `other` is put in front.
    kDropPrefix,
    // `text` is put in front.
    kPrepend,
    // Up to `start` and `stop` copies of `text` are dropped from the ends.
    kStrip,
    // The byte-level alphabet becomes bytes, unless the token is an added one.
    kUnspell,
    // A token such as <0x41> becomes its byte, and takes no further edit.
    kByte,
  } kind;
  std::string text, other;
  size_t start = 0, stop = 0;
};

class Decoder {
 public:
  struct Rules {
    // By whether the token is the first, plus two if it is the last.
    std::array<std::vector<TokenEdit>, 4> edits;
    // Applied to the joined text.
    std::vector<TokenEdit> last_edits;
    bool drop_repeats;
    // Every token counts as the first until there is some text.
    bool first_until_text;
    // A skipped token ends a run of byte tokens.
    bool skips_end_runs;
    // One bad byte turns its whole run into U+FFFD, valid characters too.
    bool spoils_byte_runs;
  };

  // For each id, flags that say what it is.
  static constexpr u8 kKnown = 1;
  static constexpr u8 kSpecial = 2;
  static constexpr u8 kAdded = 4;
  // Its text is used as it stands.
  static constexpr u8 kVerbatim = 8;

  // An id that the vocabulary lacks.
  struct Unknown {
    i64 id;
  };

  struct Options {
    bool skip_special, skip_unknown, keep_bad_bytes;
  };

  Decoder(Strings tokens, std::string_view flags, Rules rules);

  // Sets `out`, which is UTF-8 unless the vocabulary is byte-level or bad bytes are kept.
  void decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const;

 private:
  // A token in the middle of a text. Its size has flags; if not plain, its text is elsewhere.
  struct alignas(16) Entry {
    static constexpr u8 kNotPlain = 0x80;
    static constexpr u8 kIsSpecial = 0x20;
    static constexpr u8 kIsByte = 0x10;
    u8 bytes[15];
    u8 size;
  };

  // Returns whether the token is a byte token.
  bool edit(size_t id, size_t place, std::string& text) const;
  bool is_dropped(i64 id, Options options) const;
  void repair(Buffer<u8>& out, size_t start) const;

  Strings tokens_;
  std::string flags_;
  Rules rules_;
  Table<Entry> entries_;
  Strings long_texts_;
};

}  // namespace piecemill
