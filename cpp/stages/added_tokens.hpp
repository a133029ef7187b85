// Finds the tokens that are cut out of the text before the model sees it.
//
// A vector search skips to the next two bytes that could open a token, and a trie gives the
// longest token there. The matches are then filtered and widened by their tokens' flags.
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
  CharTable classes;
  // Where matches overlap the longest wins, not the leftmost.
  bool longest_first = false;
};

// What a call says about special tokens in the text.
struct Parsing {
  AllowedSpecials allowed;
  // A special token's match is passed over whole, while the model may still produce its id.
  bool pass_over = false;

  // Stretches of the original in which further special tokens are matched. They need origins.
  struct Stretch {
    u32 start, end;
    AllowedSpecials allowed;
  };
  std::vector<Stretch> stretches;

  // Whether this match of a special token counts.
  bool reads(u32 special, Text matched) const;
};

class AddedMatcher {
 public:
  struct Match {
    // `token` is an index into the matcher's tokens, and no id.
    u32 start, end, token;
  };

  AddedMatcher() = default;
  void transfer(Archive& archive);
  AddedMatcher(std::vector<AddedToken> tokens, AddedRules rules);

  // Sets `matches` in order. Each includes the whitespace that its token strips.
  PIECEMILL_INLINE void find_all(Text text, const Parsing& parsing, Buffer<Match>& matches) const {
    matches.clear();
    const AllowedSpecials& allowed = parsing.allowed;
    const bool any_special = allowed.all || !allowed.sorted.empty() || !parsing.stretches.empty();
    const Openings& openings = any_special ? all_ : ordinary_;
    if (!openings.any) return;
    const size_t at = kernels().find_pair(text.data, 0, text.size, openings.first, openings.second);
    if (at < text.size) find_from(text, at, openings, parsing, matches);
  }

  u32 id(const Match& match) const { return tokens_[match.token].id; }

  // Whether no match can cross the place between two characters, look across it, or end at it.
  // Text behind a match starts afresh and may get a prefix, which a later chunk could not know.
  bool can_cut(u32 before, u32 after) const;

 private:
  // The first two bytes that tokens can have.
  struct Openings {
    ByteSet first, second;
    bool any = false;
    void add(std::string_view text);
  };

  void find_from(Text text, size_t at, const Openings& openings, const Parsing& parsing,
                 Buffer<Match>& matches) const;
  void keep_longest_first(Text text, const Parsing& parsing, Buffer<Match>& matches) const;
  void apply_flags(Text text, const Parsing& parsing, Buffer<Match>& matches) const;
  bool has_class(Text text, size_t at, u8 bits) const {
    return (rules_.classes[utf8::peek(text.data + at)] & bits) != 0;
  }

  std::vector<AddedToken> tokens_;
  AddedRules rules_;
  Trie trie_;
  // A call that reads no special token searches only for the ordinary ones.
  Openings all_, ordinary_;
  // The pairs of bytes that a match may lie across or depend on.
  std::vector<bool> spanned_ = std::vector<bool>(size_t{1} << 16);
  // The characters that a match may end in, by their low 16 bits.
  std::vector<bool> closing_ = std::vector<bool>(size_t{1} << 16);
  bool any_lstrip_ = false;
  bool any_rstrip_ = false;
};

}  // namespace piecemill
