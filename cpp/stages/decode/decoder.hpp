// Ids to text.
//
// Python groups a chain of decoders into passes. A pass edits each token by itself, joins runs of
// byte tokens, and may then fuse everything into one token. Llama's chain is two passes:
//
//   "▁Hi" "<0xC3>" "<0xA9>"   replace "▁", read bytes, fuse   " Hié"   strip one space   "Hié"
//
// The first pass is run on the whole vocabulary once, so decoding copies ready bytes, and only a
// text's first and last tokens are edited as they come. Later passes that only strip the fused text
// just move its ends. Any others, which are rare, run plainly.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/strings.hpp"
#include "stages/finders.hpp"
#include "stages/normalize/charsmap.hpp"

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

  // For comparing one pass's edits for different places. These have the same patterns in the same
  // order, but each has finders of its own.
  bool operator==(const TokenEdit& edit) const {
    return action == edit.action && text == edit.text && other == edit.other &&
           start == edit.start && stop == edit.stop;
  }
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
    // SentencePiece's rules for the finished text.
    Charsmap denormalization;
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

  // What a tokenizer adds to its model's vocabulary.
  struct Additions {
    // These ids are known, whatever the vocabulary says of them.
    std::map<u32, std::string> texts;
    std::vector<u32> skipped, plain_text, verbatim;
  };

  Decoder() = default;
  Decoder(const Strings& vocab, std::span<const Kind> kinds, const Additions& additions,
          Rules rules);
  void transfer(Archive& archive);

  // The text, which lies in `out`. A byte-level vocabulary may leave bytes that are not UTF-8 in
  // it.
  std::string_view decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const;

  // The bytes that a token adds in the middle of a text, as `piecemill.calls.token_bytes` defines
  // them. An unused id adds none. Throws std::invalid_argument if the token has none of its own.
  std::string token_bytes(u32 id) const;

  // Throws Unknown if decoding would.
  void check(i64 id, Options options) const { is_dropped(id, options); }

  // One more than the highest id.
  size_t size() const { return flags_.size(); }

  // Whether every text is sure to be UTF-8, unless bad bytes are kept.
  bool gives_utf8() const { return gives_utf8_; }

  // A function that starts loading what decoding an id will need. Any number is safe.
  auto prefetcher() const {
    return [first = reinterpret_cast<std::uintptr_t>(entries_.data())](i64 id) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      prefetch(reinterpret_cast<const void*>(first + (static_cast<u64>(id) * sizeof(Entry))));
    };
  }

 private:
  friend class DecodeStream;
  friend class GeneralStream;

  // A token in the middle of a text, after the first pass.
  struct alignas(16) Entry {
    static constexpr u8 kSize = 0x0F;
    static constexpr u8 kIsByte = 0x10;
    static constexpr u8 kIsSkipped = 0x20;
    static constexpr u8 kIsUnknown = 0x40;
    // Its bytes hold an index into `long_texts_`.
    static constexpr u8 kElsewhere = 0x80;
    u8 bytes[kSize];
    // Just the size, for an ordinary token.
    u8 tag;
  };

  // A token after the first pass.
  struct Piece {
    std::string_view text;
    bool is_byte;
  };

  struct Token {
    std::string text;
    u8 flags;
  };

  void list_tokens(const Strings& vocab, std::span<const Kind> kinds, const Additions& additions);
  // Sets the fields that follow from the rules.
  void read_rules();
  void make_entries();

  // One more entry stands for every id past the last.
  PIECEMILL_INLINE const Entry& entry_of(i64 id) const {
    return entries_[std::min(static_cast<u64>(id), count_)];
  }
  PIECEMILL_INLINE bool is_dropped(i64 id, Options options) const {
    const u8 tag = entry_of(id).tag;
    if ((tag & Entry::kIsUnknown) == 0)
      return options.skip_special && (tag & Entry::kIsSkipped) != 0;
    if (!options.skip_unknown) throw Unknown{id};  // NOLINT(*-exception-baseclass)
    return true;
  }
  bool dropping_ends_run(i64 id) const {
    return rules_.skips_end_runs && (entry_of(id).tag & Entry::kIsUnknown) == 0;
  }
  PIECEMILL_INLINE Piece ready(i64 id) const {
    const Entry& entry = entry_of(id);
    if ((entry.tag & Entry::kElsewhere) != 0) return {long_texts_[load<u32>(entry.bytes)], false};
    return {view_of(entry.bytes, entry.tag & Entry::kSize), (entry.tag & Entry::kIsByte) != 0};
  }
  // The text may lie in `edited`.
  Piece piece(i64 id, bool is_first, bool is_last, std::string& edited) const;
  // As `piece`, but it always runs the first pass's edits, so it needs no ready tokens.
  Piece edit(i64 id, bool is_first, bool is_last, std::string& edited) const;
  std::string_view denormalized(std::string_view joined, Options options, Buffer<u8>& out) const;
  std::string_view run_passes(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  size_t copy_ordinary(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  void join_ready(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  std::vector<Token> run_plainly(const DecodePass& pass, const std::vector<Token>& tokens,
                                 Options options) const;
  std::string_view run_plainly_from(size_t first_pass, std::vector<Token> tokens, Options options,
                                    Buffer<u8>& out) const;

  StringTable tokens_;
  Table<u8> flags_;
  Rules rules_{};
  // False where a later pass must see the first one's tokens apart, so that none can be ready.
  bool has_ready_tokens_ = false;
  // Whether a token's edits differ from the middle ones, by whether it is first and whether last.
  bool is_edited_[2][2] = {};
  // The edits of the later passes, unless these do more than strip a fused text.
  std::optional<std::vector<TokenEdit>> strips_;
  // A stored decoder is never trusted with this.
  bool gives_utf8_ = false;
  u64 count_ = 0;
  Table<Entry> entries_;
  StringTable long_texts_;
};

// Whether these one to three bytes are the start of a longer character.
bool breaks_off(const u8* bytes, size_t size);

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";
inline constexpr size_t kMostUnfinished = 3;

// How many of the last bytes are a character's start that more bytes could complete.
PIECEMILL_INLINE size_t unfinished(std::string_view text) {
  for (size_t size = 1; size <= std::min(text.size(), kMostUnfinished); ++size) {
    const u8* const lead = bytes_of(text) + text.size() - size;
    if (utf8::is_continuation(*lead)) continue;
    return utf8::length_from_lead(*lead) > size && breaks_off(lead, size) ? size : 0;
  }
  return 0;
}

// A run of byte tokens with U+FFFD for each bad byte, or with `spoiled` for every byte.
std::string repaired_run(std::string_view run, bool spoiled);

// As Python's "replace": one U+FFFD for each bad byte, or for each character that breaks off.
void repair_text(std::string& text);

}  // namespace piecemill
