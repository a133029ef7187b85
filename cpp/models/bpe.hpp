// The BPE model. It turns a word into its initial symbols, has `Merger` merge them, and handles
// characters that have no token. A "symbol" is a token id during merging. A "unit" is the text of
// one initial symbol: a byte in a byte-level vocabulary, and otherwise a character.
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
    // The model names an unknown token that is not in its vocabulary, so needing it is an error.
    bool unk_missing;
  };

  Bpe() = default;
  void transfer(Archive& archive);
  // With `scores`, as in SentencePiece, any two symbols whose joined text is a token can merge,
  // highest score first, and `merges` is ignored.
  Bpe(Vocab vocab, u32 unk, std::span<const Merge> merges,
      std::optional<std::span<const double>> scores, Options options);

  void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                   Found* found) const override;
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;
  bool allows_extra_cuts() const override;
  size_t settled_size(Word start, ModelScratch& scratch) const override;
  bool can_reach(size_t id) const override { return unreachable_.empty() || !unreachable_[id]; }
  bool has_byte_fallback() const override { return plain_byte_fallback_; }

  // A function that merges symbols. Like `Merger::merge_long`, it appends the resulting ids and
  // sets the scratch's `merged_starts`.
  using Merging = std::function<void(std::span<const u32> symbols, Buffer<u32>& ids)>;
  // The exact path with a custom merge function, for BPE dropout. It skips the whole-word lookup of
  // `ignore_merges`.
  bool encode_merging(const ExactWord& job, ModelScratch& scratch, const Merging& merging) const;
  const Merger& merger() const { return merger_; }
  // Returns the initial symbol for `text` if that is a single unit, and otherwise kNoId.
  u32 lone_symbol(Word text) const {
    const u8* at = bytes_of(text);
    const u32 symbol = symbol_of(next_unit(at));
    return at == bytes_of(text) + text.size() ? symbol : kNoId;
  }

 private:
  class Symbols;
  class Builder;
  static constexpr u32 kFilterBits = 15;

  // Reads one unit, and moves `at` past it.
  PIECEMILL_INLINE u32 next_unit(const u8*& at) const {
    return vocab().spelling.bytes ? *at++ : utf8::next(at);
  }
  u32 symbol_of(u32 unit) const { return (units_[unit] - 1) & kNoId; }
  // These write a word's initial symbols and return the end of the output, or null if the word
  // needs the exact path. They may clear `may_merge` if no merge can apply.
  u32* write_bytes(Word word, u32* out) const;
  u32* write_characters(Word word, u32* out, bool& may_merge) const;
  u32* write_symbols(Word word, u32* out, bool& may_merge) const;
  u32 find_affixed(std::string_view prefix, Word unit, std::string_view suffix) const;
  // With `ignore_merges`, looks the whole word up in `index_`. Otherwise returns kNoId.
  u32 whole_word(Word word) const;
  static size_t filter_bit(Word word) {
    return hash_prefix(bytes_of(word), word.size()) >> (64 - kFilterBits);
  }

  // Flags in `units_`. kPlain means that the fast path can use the unit's symbol, which is not
  // guarded (see `Merger::guarded`).
  static constexpr u32 kPlain = 1U << 31;
  // kJoinsNext: some merge has this unit at the end of its left half. kJoinsPrevious: some merge
  // has it at the start of its right half. Nothing in a word can merge unless a kJoinsNext unit is
  // followed by a kJoinsPrevious unit.
  static constexpr u32 kJoinsNext = 1U << 30;
  static constexpr u32 kJoinsPrevious = 1U << 29;
  Options options_{};
  // Whether the merges come from scores rather than from a list.
  bool implied_merges_ = false;
  bool affixed_ = false;
  // Whether some merge has the unknown token or a byte token as one of its halves, which rules out
  // most optimizations.
  bool merges_fallbacks_ = false;
  // Whether byte fallback is on and the vocabulary has all 256 byte tokens.
  bool plain_byte_fallback_ = false;
  // For each unit: its symbol plus one, with the flags above, or 0 if it has no symbol.
  Table<u32> units_{utf8::kCodePoints, Use::kSparse};
  // For models with an end-of-word suffix and no prefix: maps a unit's symbol to the symbol of that
  // unit with the suffix, or to kNoId if that one is missing or guarded.
  Table<u32> suffixed_;
  // The tokens that must be found by their text. With a prefix or suffix that is all of them. With
  // `ignore_merges` it is usually only the tokens that merging would not produce.
  StringIndex index_;
  // A Bloom filter of the tokens in `index_`, by `hash_prefix`. It rejects most words without
  // hashing all of their bytes.
  std::array<u64, (size_t{1} << kFilterBits) / 64> filter_{};
  // Marks the ids that merging never produces, or is empty if they are not known. It is used only
  // while the pipeline is planned, and so is not stored.
  std::vector<bool> unreachable_;
  WholeCharacters whole_characters_;
  Merger merger_;
};

}  // namespace piecemill
