#include "tables/merge_table.hpp"

#include <stdexcept>
#include <string>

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

}  // namespace piecemill
