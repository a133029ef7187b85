// SentencePiece's character map, and the two ways in which libraries apply it.
#pragma once

#include <optional>
#include <string>

#include "base/trie.hpp"
#include "stages/normalize/char_steps.hpp"

namespace piecemill {

// The values of `piecemill.base.unicode.classes("grapheme")`.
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

// A double array from UTF-8 keys to replacement strings. `piecemill.spec.charsmap` describes the
// blob, and has checked it.
class Charsmap {
 public:
  Charsmap() = default;
  void transfer(Archive& archive);
  explicit Charsmap(std::string_view blob);

  struct Match {
    size_t characters;
    std::string_view replacement;
  };
  // The shortest or the longest key that opens the text.
  std::optional<Match> find(std::span<const Character> text, bool longest) const;

  bool empty() const { return units_.empty(); }
  // Appends the bytes with the longest key at each place replaced, from the left.
  void rewrite(std::string_view text, Buffer<u8>& out) const;

  // The characters that come after the first in some key of up to `most_bytes`.
  CharTable followers(size_t most_bytes) const;

 private:
  class Walk;

  Table<u32> units_;
  std::string replacements_;
};

// As `tokenizers`: a grapheme under six bytes is replaced whole if any key opens it.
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

// As SentencePiece: the longest key at each place, unless a protected string is there.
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
  // The characters of protected strings that the map could disturb.
  CharTable in_protected_;
};

}  // namespace piecemill
