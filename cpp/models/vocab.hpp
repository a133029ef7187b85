// A model's vocabulary, and the places where words can be cut because no token spans them.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "base/strings.hpp"
#include "base/tokens.hpp"
#include "simd/kernels.hpp"

namespace piecemill {

// How the words that reach the model differ from the way its vocabulary writes tokens. `tokenizers`
// rewrites every text, so that a space becomes "Ġ" or "▁". We instead undo that rewrite once, on
// the vocabulary, and leave the text as it is.
struct Spelling {
  // The vocabulary uses the byte-level alphabet, and words are raw bytes.
  bool bytes = false;
  // The vocabulary's character for a space, such as U+2581, or 0 if none. Words have a plain space.
  u32 space_marker = 0;

  // Appends a word's text as the vocabulary writes it, for example " the" as "▁the".
  void respell(std::string_view word, std::string& out) const;
};

struct Vocab {
  Vocab() = default;
  // `special_ids` lists the ids of special added tokens.
  Vocab(Strings spelled, std::string_view kind_bytes, const std::vector<u32>& special_ids,
        Spelling how);

  void transfer(Archive& archive);

  size_t size() const { return tokens.size(); }
  bool matches_text(size_t id) const { return kinds[id] == Kind::kNormal && !tokens[id].empty(); }
  bool is_special(size_t id) const { return special[id] != 0; }
  bool has_all_bytes() const;
  // Returns rules that cut at the spaces and other ASCII characters that no token spans.
  SpaceRules unspanned_cuts(u32 unk, bool never_unknown) const;
  // Adds rules that cut between letters and punctuation where no token spans the cut. Tokens for
  // which `ignored` returns true do not count.
  void add_part_cuts(SpaceRules& rules, u32 unk,
                     const std::function<bool(size_t id)>& ignored) const;

  // The tokens as they appear in words (see Spelling). Empty for a token that no word can contain.
  StringTable tokens;
  Table<Kind> kinds;
  Table<u8> special;
  // The ids of <0x00> to <0xFF>, or kNoId.
  std::array<u32, 256> byte_ids{};
  Spelling spelling;
};

}  // namespace piecemill
