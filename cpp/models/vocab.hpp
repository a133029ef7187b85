// A model's tokens, spelled as its words are, and the cuts that none of them spans.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "base/strings.hpp"
#include "base/tokens.hpp"
#include "simd/kernels.hpp"

namespace piecemill {

// How the words that a model is given differ from its vocabulary's spelling. Undoing these once,
// on the vocabulary, saves rewriting every text.
struct Spelling {
  // Words are raw bytes, not the byte-level alphabet.
  bool bytes = false;
  // Words have a space for this character, such as U+2581, or 0.
  u32 space_marker = 0;

  // Appends a word's text as the vocabulary spells it.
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
  // The cuts at spaces and newlines that no token spans.
  SpaceRules unspanned_cuts(u32 unk, bool never_unknown) const;
  // Adds the cuts between letters and signs that no token spans, but for those that are `ignored`.
  void add_part_cuts(SpaceRules& rules, u32 unk,
                     const std::function<bool(size_t id)>& ignored) const;

  // As words are spelled. Empty for a token that no word can hold.
  StringTable tokens;
  Table<Kind> kinds;
  Table<u8> special;
  // The ids of <0x00> to <0xFF>, or kNoId.
  std::array<u32, 256> byte_ids{};
  Spelling spelling;
};

}  // namespace piecemill
