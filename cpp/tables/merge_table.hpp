// BPE's merges: the rank of each pair of symbols, and the symbol that each rank makes.
#pragma once

#include "tables/pair_hash.hpp"

namespace piecemill {

class MergeTable {
 public:
  using View = PairHash::View;
  static constexpr u32 kNoRank = PairHash::kNoRank;
  // Marks a result that is special, unused or tied in rank, which only the exact path handles.
  static constexpr u32 kIrregular = 1U << 31;
  // Pairs of symbols below this, which are usually the bytes, are also in a plain grid.
  static constexpr u32 kGridSide = 256;
  // Most merges that are made rank below this. They are also in a table that stays in cache.
  static constexpr u32 kEarlyRanks = 4096;

  MergeTable() = default;
  MergeTable(size_t pairs, size_t ranks);

  View view() const { return all_.view(); }
  // Only once it is finished.
  bool has_early() const { return early_.view().slots > 0; }
  View early() const { return early_.view(); }
  // kNoRank less the rank of each pair, so that untouched memory means no merge.
  const u32* grid() const { return grid_.data(); }
  // The merged symbol of each rank, with kIrregular.
  const u32* results() const { return results_.data(); }
  // Whether each rank is its own result, so that `results` need not be read. That is so where ids
  // rise in the order of the merges, as most trainers give them.
  bool ranks_are_results() const { return ranks_are_results_; }

  u32 result(u32 rank) const { return results_[rank] & kNoId; }
  u32 rank(u32 left, u32 right) const {
    const u64 key = View::key(left, right);
    return View::rank(key, *view().entry(key));
  }

  // A pair that is already there takes the new rank. Lookups work between insertions.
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
