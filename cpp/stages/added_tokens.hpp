// Finds added tokens, which are cut out of the text before the model sees it.
//
// A vector search skips to the next two bytes that could start a token, and a trie finds the
// longest token there. Then each token's `single_word`, `lstrip` and `rstrip` are applied.
#pragma once

#include <string>

#include "base/trie.hpp"
#include "stages/text.hpp"

namespace piecemill {

struct AddedToken {
  u32 id;
  std::string text;
  bool single_word, lstrip, rstrip, special;
};

struct AddedRules {
  static constexpr u8 kWord = 1;
  static constexpr u8 kStripped = 2;
  // Marks word characters, for `single_word`, and the whitespace that `lstrip` and `rstrip` remove.
  CharTable classes;
  // If set, the longest of overlapping matches wins. Otherwise the leftmost does.
  bool longest_first = false;
};

// Which special tokens a call recognizes in its text.
struct Parsing {
  AllowedSpecials allowed;
  // Like `encode_special_tokens` in `tokenizers`: a special token is matched, which hides any added
  // token inside it, but is then left in the text. The model may still produce its id.
  bool pass_over = false;

  // Ranges of the caller's text, in characters, in which more special tokens are allowed. They only
  // apply if origins are tracked.
  struct Stretch {
    u32 start, end;
    AllowedSpecials allowed;
  };
  std::vector<Stretch> stretches;

  // Whether the special token with the id `special` is allowed at the place where it matched.
  bool allows(u32 special, Text matched) const;
};

class AddedMatcher {
 public:
  struct Match {
    // `token` is an index into `tokens_`, not a token id.
    u32 start, end, token;
  };

  AddedMatcher() = default;
  void transfer(Archive& archive);
  AddedMatcher(std::vector<AddedToken> tokens, AddedRules rules);

  // Fills `matches` from left to right. A match includes the whitespace that its token strips.
  PIECEMILL_INLINE void find_all(Text text, const Parsing& parsing, Buffer<Match>& matches) const {
    matches.clear();
    const AllowedSpecials& allowed = parsing.allowed;
    const bool any_special = allowed.all || !allowed.sorted.empty() || !parsing.stretches.empty();
    const LeadingBytes& leading = any_special ? all_ : ordinary_;
    if (!leading.any) return;
    const size_t at = kernels().find_pair(text.data, 0, text.size, leading.first, leading.second);
    if (at < text.size) find_from(text, at, leading, parsing, matches);
  }

  u32 id(const Match& match) const { return tokens_[match.token].id; }

  // Whether a text may be cut into chunks between these two characters. No match may cross the cut,
  // depend on a character across it, or end at it. The last is because the text after a match
  // starts a new piece and may get a prefix, and the next chunk would not know that.
  bool can_cut(u32 before, u32 after) const;

 private:
  // The bytes that occur first, and second, in some token.
  struct LeadingBytes {
    ByteSet first, second;
    bool any = false;
    void add(std::string_view text);
  };

  void find_from(Text text, size_t at, const LeadingBytes& leading, const Parsing& parsing,
                 Buffer<Match>& matches) const;
  void keep_longest_first(Text text, const Parsing& parsing, Buffer<Match>& matches) const;
  void apply_flags(Text text, const Parsing& parsing, Buffer<Match>& matches) const;
  bool has_class(Text text, size_t at, u8 bits) const {
    return (rules_.classes[utf8::peek(text.data + at)] & bits) != 0;
  }

  std::vector<AddedToken> tokens_;
  AddedRules rules_;
  Trie trie_;
  // A call that allows no special tokens searches only for the ordinary ones.
  LeadingBytes all_, ordinary_;
  // For each pair of adjacent bytes, whether a match may contain the pair or depend on it.
  std::vector<bool> spanned_ = std::vector<bool>(size_t{1} << 16);
  // For each character, by its low 16 bits, whether some token ends with it.
  std::vector<bool> ends_token_ = std::vector<bool>(size_t{1} << 16);
  bool any_lstrip_ = false;
  bool any_rstrip_ = false;
};

}  // namespace piecemill
