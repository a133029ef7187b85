// BPE: turns a word into its first symbols, merges them, and deals with what has no id.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "models/merger.hpp"
#include "models/whole_characters.hpp"

namespace piecemill {

class Bpe final : public Model {
 public:
  struct Merge {
    u32 left, right, merged;
  };
  struct Options {
    std::string prefix, suffix;
    bool fuse_unk, byte_fallback, ignore_merges;
    // The model names an unknown token that it lacks, so needing it is an error.
    bool unk_missing;
  };

  Bpe() = default;
  void transfer(Archive& archive);
  // With `scores`, every pair that spells a token merges, and `merges` is not used.
  Bpe(Vocab vocab, u32 unk, std::span<const Merge> merges,
      std::optional<std::span<const double>> scores, Options options);

  void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                   Found* found) const override;
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;
  bool allows_extra_cuts() const override;
  bool can_reach(size_t id) const override { return unreachable_.empty() || !unreachable_[id]; }
  bool spells_unknowns() const override { return plain_byte_fallback_; }

  // Merges symbols, appending the ids and setting `merged_starts` as `Merger::merge_long` does.
  using Merging = std::function<void(std::span<const u32> symbols, Buffer<u32>& ids)>;
  // The exact path with another way of merging, and no lookup of the whole word.
  bool encode_merging(const ExactWord& job, ModelScratch& scratch, const Merging& merging) const;
  const Merger& merger() const { return merger_; }
  // The first symbol for a text of one unit, and otherwise kNoId.
  u32 lone_symbol(Word text) const {
    const u8* at = bytes_of(text);
    const u32 symbol = symbol_of(next_unit(at));
    return at == bytes_of(text) + text.size() ? symbol : kNoId;
  }

 private:
  class Symbols;
  class Builder;
  static constexpr u32 kSketchBits = 15;

  // A unit is a byte where the vocabulary is byte-level, and otherwise a character.
  PIECEMILL_INLINE u32 next_unit(const u8*& at) const {
    return vocab().spelling.bytes ? *at++ : utf8::next(at);
  }
  u32 symbol_of(u32 unit) const { return (units_[unit] - 1) & kNoId; }
  // These write a word's first symbols and return their end, or null if one needs the exact path.
  u32* write_bytes(Word word, u32* out) const;
  u32* write_characters(Word word, u32* out, bool& may_merge) const;
  u32* write_symbols(Word word, u32* out, bool& may_merge) const;
  u32 find_affixed(std::string_view prefix, Word unit, std::string_view suffix) const;
  u32 whole_word(Word word) const;
  static size_t sketch(Word word) {
    return hash_prefix(bytes_of(word), word.size()) >> (64 - kSketchBits);
  }

  static constexpr u32 kPlain = 1U << 31;
  // Some merge joins a token that ends in this unit to the next, or one that opens with it to the
  // one before. A word in which no two neighbours have both is its own ids.
  static constexpr u32 kJoinsNext = 1U << 30;
  static constexpr u32 kJoinsPrevious = 1U << 29;
  Options options_{};
  bool implied_merges_ = false;
  bool affixed_ = false;
  // Merges may take in the unknown token or byte tokens, which rules out most shortcuts.
  bool merges_fallbacks_ = false;
  bool plain_byte_fallback_ = false;
  // By unit: its symbol plus one, with kPlain unless it is guarded, and how it joins.
  Table<u32> units_{utf8::kCodePoints, Use::kSparse};
  // Where a suffix is the only affix: by a unit's symbol, its plain one at a word's end, or kNoId.
  Table<u32> suffixed_;
  // The tokens that are looked up whole: with affixes all, and else those that merging misses.
  StringIndex index_;
  // The sketches of what it holds, which rule most words out without hashing them whole.
  std::array<u64, (size_t{1} << kSketchBits) / 64> sketches_{};
  // By id, where it is known, and only for planning: tokens that merging never forms.
  std::vector<bool> unreachable_;
  WholeCharacters whole_characters_;
  Merger merger_;
};

}  // namespace piecemill
