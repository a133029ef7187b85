// BPE's merges: the rank of each pair of symbols, and the symbol that each rank produces. A symbol
// is a token id during merging, and a lower rank merges first.
#pragma once

#include "tables/pair_hash.hpp"

namespace piecemill {

class MergeTable {
 public:
  using View = PairHash::View;
  static constexpr u32 kNoRank = PairHash::kNoRank;
  // A flag on a merge's result when the token is special or unused, or its rank is tied with
  // another. The SIMD kernels leave such merges to the scalar code in `Merger::merge_long`.
  static constexpr u32 kIrregular = 1U << 31;
  // Pairs of symbols below this id, which are usually the 256 bytes, are also in a plain 2D array.
  static constexpr u32 kGridSide = 256;
  // Most merges performed on real text have a rank below this. These "early" merges are also in a
  // second, small table that stays in the CPU's cache.
  static constexpr u32 kEarlyRanks = 4096;

  MergeTable() = default;
  MergeTable(size_t pairs, size_t ranks);

  View view() const { return all_.view(); }
  // The table of early merges exists only after `finish`.
  bool has_early() const { return early_.view().slots > 0; }
  View early() const { return early_.view(); }
  // The 2D array. Each cell is kNoRank minus the pair's rank, so that zeroed memory means no merge.
  const u32* grid() const { return grid_.data(); }
  // The merged symbol for each rank, possibly with the kIrregular flag.
  const u32* results() const { return results_.data(); }
  // Whether every rank equals its merged symbol, so that `results` need not be read. This holds
  // when ids increase in the order of the merges, as they do for most trainers.
  bool ranks_are_results() const { return ranks_are_results_; }

  u32 result(u32 rank) const { return results_[rank] & kNoId; }
  u32 rank(u32 left, u32 right) const {
    const u64 key = View::key(left, right);
    return View::rank(key, *view().entry(key));
  }

  // Inserting a pair again replaces its rank. Lookups may be made between insertions.
  void insert(u32 left, u32 right, u32 rank, u32 result);
  void finish();

  // One more than the highest rank that a lookup may give.
  size_t ranks() const { return results_.size() - 1; }
  // Every result must be below `ids`.
  void transfer(Archive& archive, size_t ids);

 private:
  PairHash all_, early_;
  Table<u32> results_;
  Table<u32> grid_{size_t{kGridSide} * kGridSide, Use::kSparse};
  bool ranks_are_results_ = true;
};

}  // namespace piecemill
