// BPE on symbols: repeatedly joins the best-ranked adjacent pair, the leftmost of equals.
#pragma once

#include "models/model.hpp"
#include "tables/merge_table.hpp"

namespace piecemill {

// The pairs of first symbols that some merge may join across. It errs towards yes.
class Crossings {
 public:
  bool known() const { return !bits_.empty(); }
  void prepare() { bits_ = Table<u64>(kWords, Use::kSparse); }
  void transfer(Archive& archive);
  void add(u32 left, u32 right) {
    bits_[bit(left, right) / 64] |= u64{1} << (bit(left, right) % 64);
  }
  bool may_join(u32 left, u32 right) const {
    return ((bits_[bit(left, right) / 64] >> (bit(left, right) % 64)) & 1) != 0;
  }

 private:
  static constexpr u32 kBits = 21;
  static constexpr size_t kWords = size_t{1} << (kBits - 6);
  static u64 bit(u32 left, u32 right) { return hash_pair(left, right) >> (64 - kBits); }
  Table<u64> bits_;
};

using BpeScratch = ModelScratch::Bpe;

struct Merger {
  // Merges the words in `scratch.symbols`, which end at `scratch.word_ends`. Their ids go behind
  // those in `ids`, with gaps between words.
  // An empty word, and one that ends up with a guarded id, is left uncacheable.
  void merge_many(BpeScratch& scratch, Buffer<u32>& ids, Found* found) const;

  // Merges one word of any length in linear time. Appends its ids, and sets `scratch.merged_starts`
  // to the index of each one's first symbol.
  void merge_long(std::span<const u32> symbols, BpeScratch& scratch, Buffer<u32>& ids) const;

  // The two ids that the symbols of one token are just before their last merge. `middle` is the
  // index of the second one's first symbol.
  struct Halves {
    u32 left, right, middle;
  };
  Halves halves(std::span<const u32> symbols, BpeScratch& scratch) const;

  MergeTable table;
  // For each rank, the first that it ties with. Empty where none tie.
  Table<u32> tie_leaders;
  // By symbol: special and unused ids, and the stand-ins for characters that have no id.
  Table<u8> guarded;
  Crossings crossings;

 private:
  // Merges until `fewest` symbols are left, leaving them in `scratch.held` at the index of their
  // first symbol, where `scratch.next` has the index of the next.
  void merge_window(std::span<const u32> symbols, size_t fewest, BpeScratch& scratch) const;
  void list_runs(BpeScratch& scratch) const;
  u32 run_end(const u32* symbols, u32 start, u32 end) const;
};

}  // namespace piecemill
