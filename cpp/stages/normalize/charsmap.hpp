// SentencePiece's `precompiled_charsmap`. `tokenizers` and SentencePiece apply it differently, so
// there is one step for each.
#pragma once

#include <optional>
#include <string>

#include "base/trie.hpp"
#include "stages/normalize/char_steps.hpp"

namespace piecemill {

// The values of `piecemill.base.unicode.classes("grapheme")`, in the order that
// `tools/unicode_tables.py` gives them.
enum Grapheme : u8 {
  kOther,
  kCr,
  kLf,
  kControl,
  kExtend,
  kConjunctExtend,
  kLinker,
  kZwj,
  kRegional,
  kPrepend,
  kSpacingMark,
  kL,
  kV,
  kT,
  kLv,
  kLvt,
  kPictograph,
  kConsonant,
};

// A double-array trie that maps UTF-8 keys to replacement strings. `piecemill.spec.charsmap`
// describes the blob's format, and has already validated it.
class Charsmap {
 public:
  Charsmap() = default;
  void transfer(Archive& archive);
  explicit Charsmap(std::string_view blob);

  struct Match {
    size_t characters;
    std::string_view replacement;
  };
  // The shortest or the longest key that is a prefix of the text.
  std::optional<Match> find(std::span<const Character> text, bool longest) const;

  bool empty() const { return units_.empty(); }
  // Appends `text` to `out`, replacing the longest key at each position from left to right.
  void rewrite(std::string_view text, Buffer<u8>& out) const;

  // The followers: every character that occurs in a key, other than at its start. Only keys of up
  // to `most_bytes` are considered.
  CharTable followers(size_t most_bytes) const;

 private:
  class Walk;

  Table<u32> units_;
  std::string replacements_;
};

// The `Precompiled` normalizer of `tokenizers`. If a grapheme has fewer than six bytes and starts
// with a key, the whole grapheme is replaced. Otherwise its characters are looked up one by one.
class GraphemeCharsmap final : public CharStep {
 public:
  GraphemeCharsmap() = default;
  void transfer(Archive& archive);
  GraphemeCharsmap(std::string_view blob, CharTable graphemes);
  void apply(Buffer<Character>& text, Buffer<Character>& out) const override;
  u8 context_of(u32 code) const override;

 private:
  size_t grapheme_size(std::span<const Character> text) const;

  Charsmap map_;
  CharTable graphemes_;
  CharTable followers_;
};

// SentencePiece's own normalizer. It replaces the longest key at each position, except where a
// protected string (a user-defined symbol) starts, which it copies unchanged.
class LongestCharsmap final : public CharStep {
 public:
  LongestCharsmap() = default;
  void transfer(Archive& archive);
  LongestCharsmap(std::string_view blob, const std::vector<std::string>& protected_strings);
  void apply(Buffer<Character>& text, Buffer<Character>& out) const override;
  u8 context_of(u32 code) const override;

 private:
  Charsmap map_;
  CharTable followers_;
  Alphabet alphabet_;
  Trie protected_;
  // The characters that occur in a protected string of two or more characters.
  CharTable in_protected_;
};

}  // namespace piecemill
