// Decodes ids to text.
//
// native/decode.py groups a sequence of decoders into passes. A pass edits each token separately,
// joins runs of byte-fallback tokens, and may then fuse all tokens into one. Llama has two passes:
//
//   "▁Hi" "<0xC3>" "<0xA9>"   replace "▁", read bytes, fuse   " Hié"   strip one space   "Hié"
//
// The first pass is applied to the whole vocabulary in advance, and the results are called ready
// tokens. Decoding then mostly copies their bytes, and edits only a text's first and last tokens.
// Later passes that only strip the fused text just move its two ends. Any other later passes, which
// are rare, use the simple and slower `run_pass`.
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
    // A leading `text` is dropped. If the token does not start with it, `other` is put in front.
    kDropPrefix,
    // `text` is put in front.
    kPrepend,
    // Up to `start` copies of `text` are dropped from the front, and up to `stop` from the back.
    kStrip,
    // ByteLevel's characters become the bytes that they represent, unless the token is kPlainText.
    kDecodeByteLevel,
    // A byte-fallback token such as <0x41> becomes its byte, and the remaining edits are skipped.
    kByte,
  } action;
  std::string text, other;
  size_t start = 0, stop = 0;
  std::shared_ptr<const Finder> finder;

  // Used to compare a pass's edits for different positions, such as first and middle. `finder` is
  // ignored: those lists have the same patterns in the same order, but separate finder objects.
  bool operator==(const TokenEdit& edit) const {
    return action == edit.action && text == edit.text && other == edit.other &&
           start == edit.start && stop == edit.stop;
  }
};

struct DecodePass {
  // The edits for a token, by its position in the text. `only` is for a text of one token.
  std::vector<TokenEdit> middle, first, last, only;
  // For CTC: repeated tokens are dropped before the edits, and empty ones after them.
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
    // There is at least one pass.
    std::vector<DecodePass> passes;
    // Tokens keep counting as the first one until one of them has produced some text.
    bool first_until_text;
    // A skipped special token ends a run of byte-fallback tokens.
    bool skips_end_runs;
    // One invalid byte turns every byte of its run into U+FFFD, even those of valid characters.
    bool spoils_byte_runs;
    // SentencePiece's denormalization rules, which are applied to the finished text.
    Charsmap denormalization;
  };

  // The flags of an id. `skip_special` drops the ids that have kSkipped.
  static constexpr u8 kKnown = 1;
  static constexpr u8 kSkipped = 2;
  // The token is written as ordinary text, not in ByteLevel's alphabet.
  static constexpr u8 kPlainText = 4;
  // No edit applies to the token.
  static constexpr u8 kVerbatim = 8;

  // Thrown for an id that is not in the vocabulary.
  struct Unknown {
    i64 id;
  };

  struct Options {
    bool skip_special, skip_unknown, keep_bad_bytes;
  };

  // What a tokenizer adds to its model's vocabulary.
  struct Additions {
    // The texts of these ids, which extend or override the model's vocabulary.
    std::map<u32, std::string> texts;
    std::vector<u32> skipped, plain_text, verbatim;
  };

  Decoder() = default;
  Decoder(const Strings& vocab, std::span<const Kind> kinds, const Additions& additions,
          Rules rules);
  void transfer(Archive& archive);

  // Returns the text as a view into `out`. With a byte-level vocabulary it may be invalid UTF-8.
  std::string_view decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const;

  // The bytes that a token adds in the middle of a text, as `piecemill.calls.token_bytes` defines
  // them. They are empty for an unused id. Throws std::invalid_argument if the decoders rewrite the
  // token together with its neighbours.
  std::string token_bytes(u32 id) const;

  // Throws Unknown if decoding this id would throw it.
  void check(i64 id, Options options) const { is_dropped(id, options); }

  // One more than the highest id.
  size_t size() const { return flags_.size(); }

  // Whether `decode` always returns valid UTF-8, provided that `keep_bad_bytes` is off.
  bool gives_utf8() const { return gives_utf8_; }

  // Returns a function that prefetches an id's table entry. It is safe for ids out of range too.
  auto prefetcher() const {
    return [first = reinterpret_cast<std::uintptr_t>(entries_.data())](i64 id) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      prefetch(reinterpret_cast<const void*>(first + (static_cast<u64>(id) * sizeof(Entry))));
    };
  }

 private:
  friend class DecodeStream;
  friend class GeneralStream;

  // A ready token: the result of the first pass for a token in the middle of a text.
  struct alignas(16) Entry {
    static constexpr u8 kSize = 0x0F;
    static constexpr u8 kIsByte = 0x10;
    static constexpr u8 kIsSkipped = 0x20;
    static constexpr u8 kIsUnknown = 0x40;
    // The text is too long for the entry, so `bytes` holds an index into `long_texts_`.
    static constexpr u8 kElsewhere = 0x80;
    u8 bytes[kSize];
    // The size and the flags above. An ordinary token has no flags.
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
  // Computes the fields that are derived from `rules_`.
  void read_rules();
  void make_entries();

  // All ids out of range share one extra entry at the end, which is marked as unknown.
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
  // Returns a token after the first pass. If it needs editing, the result is a view into `edited`.
  Piece piece(i64 id, bool is_first, bool is_last, std::string& edited) const;
  // Like `piece`, but always runs the first pass's edits, so it works without ready tokens.
  Piece edit(i64 id, bool is_first, bool is_last, std::string& edited) const;
  std::string_view denormalized(std::string_view joined, Options options, Buffer<u8>& out) const;
  std::string_view run_passes(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  size_t copy_ordinary(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  void join_ready(std::span<const i64> ids, Options options, Buffer<u8>& out) const;
  std::vector<Token> run_pass(const DecodePass& pass, const std::vector<Token>& tokens,
                              Options options) const;
  std::string_view run_passes_from(size_t first_pass, std::vector<Token> tokens, Options options,
                                   Buffer<u8>& out) const;

  StringTable tokens_;
  Table<u8> flags_;
  Rules rules_{};
  // False if a later pass needs the first pass's tokens one by one. Ready tokens are then not used.
  bool has_ready_tokens_ = false;
  // Indexed by [is_first][is_last]: whether that position's edits differ from those for the middle.
  bool is_edited_[2][2] = {};
  // The edits of the later passes, if all that they do is to strip the fused text. Else nullopt.
  std::optional<std::vector<TokenEdit>> strips_;
  // This stays false for a decoder from a compiled file, because a false claim would be unsafe.
  bool gives_utf8_ = false;
  u64 count_ = 0;
  Table<Entry> entries_;
  StringTable long_texts_;
};

// Whether these one to three bytes are a valid but incomplete UTF-8 character.
bool is_incomplete_character(const u8* bytes, size_t size);

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";
inline constexpr size_t kMostUnfinished = 3;

// The number of bytes at the end of the text that form an incomplete UTF-8 character.
PIECEMILL_INLINE size_t unfinished(std::string_view text) {
  for (size_t size = 1; size <= std::min(text.size(), kMostUnfinished); ++size) {
    const u8* const lead = bytes_of(text) + text.size() - size;
    if (utf8::is_continuation(*lead)) continue;
    return utf8::length_from_lead(*lead) > size && is_incomplete_character(lead, size) ? size : 0;
  }
  return 0;
}

// Replaces each invalid byte in a run of byte-fallback tokens with U+FFFD. With `spoiled`, it
// replaces every byte.
std::string repaired_run(std::string_view run, bool spoiled);

// Like Python's errors="replace": one U+FFFD for each invalid byte or incomplete character.
void repair_text(std::string& text);

}  // namespace piecemill
