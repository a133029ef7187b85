// The rank of merging two symbols, in a hash table that answers from one cache line.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

class MergeTable {
 public:
  static constexpr u32 kNoRank = (1U << 22) - 1;
  // Marks a result that is special, unused or tied in rank, which only the exact path handles.
  static constexpr u32 kIrregular = 1U << 31;
  static constexpr u32 kWays = 8;
  static constexpr u32 kGridSide = 256;

  struct alignas(64) Bucket {
    u32 tags[kWays];
    // kNoRank less the rank, so that an empty way has none. The first may also have kSpilled.
    u32 merits[kWays];
  };

  // A pair's hash is a permutation of its 42 bits. The high bits choose the bucket, so within
  // one bucket the low 32 tell pairs apart for certain.
  struct Place {
    u32 bucket, tag;
  };

  // What lookups need, small enough to keep in registers.
  struct View {
    const Bucket* buckets;
    // The merged symbol of each rank.
    const u32* results;
    const u64* filter;
    // kNoRank less the rank of each pair of symbols below kGridSide, which are usually the bytes.
    const u32* grid;
    u64 size;
    u32 filter_shift;
    const MergeTable* table;

    PIECEMILL_INLINE static u64 hash(u32 left, u32 right) {
      return (left * (kGolden << kIdBits << kSpareBits)) + (right * (kGolden << kSpareBits));
    }
    PIECEMILL_INLINE Place home(u64 hashed) const {
      return {1 + static_cast<u32>((hashed >> 32) * size >> 32),
              static_cast<u32>(hashed >> kSpareBits)};
    }
    // Most pairs do not merge. A filter that stays in cache sends those to bucket 0, which is
    // empty.
    PIECEMILL_INLINE Place place(u32 left, u32 right) const {
      const u64 hashed = hash(left, right);
      const u64 bit = hashed >> filter_shift;
      Place at = home(hashed);
      at.bucket *= static_cast<u32>(filter[bit / 64] >> (bit % 64)) & 1;
      return at;
    }

    // `way` is the first that has the place's tag, or kWays.
    PIECEMILL_INLINE u32 rank(Place at, u32 way) const {
      const Bucket& bucket = buckets[at.bucket];
      if (bucket.merits[0] >= kSpilled) [[unlikely]] {
        return table->spilled_rank(at, way);
      }
      return kNoRank - (bucket.merits[way % kWays] & ((way / kWays) - 1));
    }
  };

  MergeTable() = default;
  MergeTable(size_t pairs, size_t ranks);

  View view() const {
    return {
        buckets_.data(), results_.data(), filter_.data(), grid_.data(), size_, filter_shift_, this};
  }
  u32 result(u32 rank) const { return results_[rank] & kNoId; }
  u32 rank(u32 left, u32 right) const {
    const Place at = view().place(left, right);
    return at.bucket == 0 ? kNoRank : view().rank(at, way_of(at));
  }

  // A pair that is already there takes the new rank.
  void insert(u32 left, u32 right, u32 rank, u32 result);

 private:
  static constexpr u32 kSpilled = 1U << 31;
  static constexpr u32 kSpareBits = 64 - (2 * kIdBits);

  u32 way_of(Place at) const {
    u32 ways = 1U << kWays;
    for (u32 way = 0; way < kWays; ++way)
      ways |= u32{buckets_[at.bucket].tags[way] == at.tag} << way;
    return static_cast<u32>(std::countr_zero(ways));
  }
  u32 spilled_rank(Place at, u32 way) const;

  Table<Bucket> buckets_;
  Table<u32> results_;
  Table<u32> grid_{size_t{kGridSide} * kGridSide, Use::kSparse};
  std::vector<u64> filter_;
  u64 size_ = 0;
  u32 filter_shift_ = 0;
  // The few pairs whose buckets were full, by place.
  std::unordered_map<u64, u32> spilled_;
};

}  // namespace piecemill
