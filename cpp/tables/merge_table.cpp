#include "tables/merge_table.hpp"

#include <span>
#include <stdexcept>
#include <string>

#include "base/archive.hpp"

namespace piecemill {

MergeTable::MergeTable(size_t pairs, size_t ranks) {
  if (ranks >= kNoRank) {
    throw std::length_error("the number of merges is " + std::to_string(ranks) +
                            ", and the limit is " + std::to_string(kNoRank - 1));
  }
  results_ = Table<u32>(ranks + 1, Use::kSparse);
  all_ = PairHash(pairs);
}

void MergeTable::insert(u32 left, u32 right, u32 rank, u32 result) {
  results_[rank] = result;
  ranks_are_results_ &= rank == result;
  if ((left | right) < kGridSide) grid_[(left * kGridSide) + right] = kNoRank - rank;
  all_.insert(View::key(left, right) | rank);
}

void MergeTable::finish() {
  early_ = all_.below(kEarlyRanks);
  all_.finish();
}

void MergeTable::transfer(Archive& archive, size_t ids) {
  archive(results_, ranks_are_results_);
  Archive::require(results_.size() - 1 < kNoRank, "the merges");
  const size_t usable = ranks_are_results_ || ids == 0 ? std::min(ranks(), ids) : ranks();
  Archive::require_all(
      std::span(results_.data(), usable), [ids](u32 result) { return (result & kNoId) < ids; },
      "the merges");
  all_.transfer(archive, usable);
  early_.transfer(archive, usable);
  archive.sparse(
      grid_, grid_.size(), [usable](u32 cell) { return kNoRank - cell < usable; }, "the merges");
}

}  // namespace piecemill
