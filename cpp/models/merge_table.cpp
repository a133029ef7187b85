#include "models/merge_table.hpp"

#include <stdexcept>
#include <string>

namespace piecemill {

MergeTable::MergeTable(size_t pairs, size_t ranks) {
  if (ranks >= MergeLookup::kNoRank) {
    throw std::length_error("the number of merges is " + std::to_string(ranks) +
                            ", and the limit is " + std::to_string(MergeLookup::kNoRank - 1));
  }
  results_ = Table<u32>(ranks + 1, Use::kDense);
  lookup_.results = results_.data();
  // Two homes for each key fill reliably to just under a half.
  allocate((pairs * 9 / 4) + 16);
}

void MergeTable::allocate(size_t size) {
  slots_ = Table<u64>(size, Use::kDense);
  std::fill_n(slots_.data(), size, kEmpty);
  lookup_.slots = slots_.data();
  lookup_.size = size;
}

u64 MergeTable::place(u64 slot) {
  size_t home = lookup_.first_home(slot >> MergeLookup::kRankBits);
  for (int moves = 0; moves < 500 && slot != kEmpty; ++moves) {
    std::swap(slot, slots_[home]);
    const u64 pair = slot >> MergeLookup::kRankBits;
    home = home == lookup_.first_home(pair) ? lookup_.second_home(pair) : lookup_.first_home(pair);
  }
  return slot;
}

void MergeTable::insert(u32 left, u32 right, u32 rank, u32 result) {
  results_[rank] = result;
  const u64 pair = MergeLookup::key(left, right);
  const u64 slot = (pair << MergeLookup::kRankBits) | rank;
  for (const size_t home : {lookup_.first_home(pair), lookup_.second_home(pair)}) {
    if (slots_[home] >> MergeLookup::kRankBits == pair) {
      slots_[home] = slot;
      return;
    }
  }
  std::vector<u64> homeless{place(slot)};
  if (homeless[0] == kEmpty) return;
  std::copy_if(slots_.data(), slots_.data() + lookup_.size, std::back_inserter(homeless),
               [](u64 held) { return held != kEmpty; });
  const auto settles = [this](u64 held) { return place(held) == kEmpty; };
  for (bool settled = false; !settled;) {
    lookup_.seed = (lookup_.seed * kSilver) | 1;
    allocate(lookup_.size + (lookup_.size / 8));
    settled = std::all_of(homeless.begin(), homeless.end(), settles);
  }
}

}  // namespace piecemill
