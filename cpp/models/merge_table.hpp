// The rank of merging two symbols, in a cuckoo hash table that is read without a branch.
#pragma once

#include <algorithm>
#include <vector>

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

// A view of a MergeTable, small enough to keep in registers.
struct MergeLookup {
  static constexpr u32 kRankBits = 64 - (2 * kIdBits);
  static constexpr u32 kNoRank = (1U << kRankBits) - 1;
  // Marks a result that is special, unused or tied in rank, which only the exact path handles.
  static constexpr u32 kIrregular = 1U << 31;

  // Each slot holds a pair above its rank.
  const u64* slots;
  // The merged symbol of each rank.
  const u32* results;
  u64 size;
  u64 seed;

  PIECEMILL_INLINE static u64 key(u32 left, u32 right) { return (u64{left} << kIdBits) | right; }
  PIECEMILL_INLINE size_t first_home(u64 pair) const { return ((pair * seed) >> 32) * size >> 32; }
  PIECEMILL_INLINE size_t second_home(u64 pair) const {
    return (((pair ^ (pair >> 17)) * kSilver) >> 32) * size >> 32;
  }

  PIECEMILL_INLINE u32 rank(u32 left, u32 right) const {
    const u64 pair = key(left, right);
    // Against its own slot the pair cancels out and leaves the rank.
    const u64 first = slots[first_home(pair)] ^ (pair << kRankBits);
    const u64 second = slots[second_home(pair)] ^ (pair << kRankBits);
    const u64 least = first < second ? first : second;
    return static_cast<u32>(least < kNoRank ? least : kNoRank);
  }
};

class MergeTable {
 public:
  MergeTable() = default;
  MergeTable(size_t pairs, size_t ranks);

  const MergeLookup& lookup() const { return lookup_; }
  // A pair that is already there takes the new rank.
  void insert(u32 left, u32 right, u32 rank, u32 result);

 private:
  void allocate(size_t size);
  // Returns kEmpty, or a slot that is left without a home.
  u64 place(u64 slot);

  static constexpr u64 kEmpty = ~u64{0};
  Table<u64> slots_;
  Table<u32> results_;
  MergeLookup lookup_{nullptr, nullptr, 0, kGolden};
};

}  // namespace piecemill
