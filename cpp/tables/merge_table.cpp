#include "tables/merge_table.hpp"

#include <stdexcept>
#include <string>

namespace piecemill {

// With 3.5 pairs a bucket, one in a hundred spills. Tags need at least 1,025 buckets.
MergeTable::MergeTable(size_t pairs, size_t ranks) : size_(std::max<size_t>(pairs * 2 / 7, 1100)) {
  if (ranks >= kNoRank) {
    throw std::length_error("the number of merges is " + std::to_string(ranks) +
                            ", and the limit is " + std::to_string(kNoRank - 1));
  }
  buckets_ = Table<Bucket>(size_ + 1, Use::kDense);
  filter_shift_ = 64 - static_cast<u32>(std::bit_width(size_ * 16));
  filter_.resize(size_t{1} << (58 - filter_shift_));
  results_ = Table<u32>(ranks + 1, Use::kDense);
}

u32 MergeTable::spilled_rank(Place at, u32 way) const {
  if (way < kWays) return kNoRank - (buckets_[at.bucket].merits[way] & ~kSpilled);
  const auto found = spilled_.find(load<u64>(&at));
  return found == spilled_.end() ? kNoRank : found->second;
}

void MergeTable::insert(u32 left, u32 right, u32 rank, u32 result) {
  results_[rank] = result;
  if ((left | right) < kGridSide) grid_[(left * kGridSide) + right] = kNoRank - rank;
  const u64 bit = View::hash(left, right) >> filter_shift_;
  filter_[bit / 64] |= u64{1} << (bit % 64);
  const Place at = view().place(left, right);
  Bucket& bucket = buckets_[at.bucket];
  u32 way = 0;
  while (way < kWays && bucket.merits[way] != 0 && bucket.tags[way] != at.tag) ++way;
  if (way == kWays) {
    bucket.merits[0] |= kSpilled;
    spilled_[load<u64>(&at)] = rank;
    return;
  }
  bucket.tags[way] = at.tag;
  bucket.merits[way] = (bucket.merits[way] & kSpilled) | (kNoRank - rank);
}

}  // namespace piecemill
