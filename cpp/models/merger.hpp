// BPE's merge loop: it repeatedly joins the adjacent pair of symbols with the lowest rank, and the
// leftmost one in a tie. Short words go to the SIMD kernels, and others to scalar code here.
#pragma once

#include "models/model.hpp"
#include "tables/merge_table.hpp"

namespace piecemill {

// A Bloom filter of the pairs of adjacent initial symbols that some merge joins across. Between any
// other pair, a word can be cut into "runs" that are merged separately. A false positive only loses
// a cut.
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
  // Merges the words in `scratch.symbols`, whose ends are in `scratch.word_ends`. Appends their ids
  // to `ids`, with gaps between words. A word is marked as not cacheable if it is empty or its
  // result contains a guarded id.
  void merge_many(BpeScratch& scratch, Buffer<u32>& ids, Found* found) const;

  // Merges one word of any length in linear time. Appends its ids, and sets `scratch.merged_starts`
  // to the index of each id's first symbol.
  void merge_long(std::span<const u32> symbols, BpeScratch& scratch, Buffer<u32>& ids) const;

  // The two ids that a token's symbols have become just before their last merge. `middle` is the
  // index of the right half's first symbol.
  struct Halves {
    u32 left, right, middle;
  };
  Halves halves(std::span<const u32> symbols, BpeScratch& scratch) const;

  MergeTable table;
  // For each rank, the lowest rank with the same score. Empty if no scores are tied.
  Table<u32> tie_leaders;
  // Nonzero for each symbol that may have to be split again or replaced after merging: special
  // tokens, unused tokens, and the placeholders for characters that have no id.
  Table<u8> guarded;
  Crossings crossings;

 private:
  // Merges until no merge applies or only `fewest` symbols are left. The result is a linked list
  // from index 0: `scratch.held` has each id at the index of its first symbol, and `scratch.next`
  // has the index of the next id.
  void merge_window(std::span<const u32> symbols, size_t fewest, BpeScratch& scratch) const;
  void list_runs(BpeScratch& scratch) const;
  u32 run_end(const u32* symbols, u32 start, u32 end) const;
};

}  // namespace piecemill
