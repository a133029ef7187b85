// The rank of merging two symbols, in a perfect hash table: a lookup reads one byte and one entry.
//
// A pair's hash picks a bucket of about two pairs. The bucket's "pilot" byte picks a multiplier,
// which was chosen so that all of the bucket's pairs land in free slots. Each entry includes its
// pair, so looking up a pair that never merges finds another pair or an empty slot, and gives
// kNoRank:
//
//   hash(left, right) ── top bits ──▶ pilot ── × hash ──▶ [ left 21 | right 21 | rank 22 ]
#pragma once

#include <algorithm>
#include <vector>

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

class PairHash {
 public:
  static constexpr u32 kRankBits = 22;
  static constexpr u32 kNoRank = (1U << kRankBits) - 1;

  // The fields that lookups need, few enough to keep in registers.
  struct View {
    const u64* entries;
    const u8* pilots;
    u64 slots;
    u64 multiplier;
    u32 bucket_shift;

    PIECEMILL_INLINE static u64 key(u64 left, u64 right) {
      return (left << (kIdBits + kRankBits)) | (right << kRankBits);
    }
    PIECEMILL_INLINE size_t bucket(u64 key) const { return key * multiplier >> bucket_shift; }
    PIECEMILL_INLINE size_t slot(u64 key, u64 pilot) const {
      return high_product(key * multiplier * ((pilot * 2) + kFirstPilot), slots);
    }
    PIECEMILL_INLINE const u64* entry(u64 key) const {
      return entries + slot(key, pilots[bucket(key)]);
    }
    // If the entry is for another pair, the XOR leaves high bits set, and the result is kNoRank.
    PIECEMILL_INLINE static u32 rank(u64 key, u64 entry) {
      return static_cast<u32>(std::min<u64>(key ^ entry, kNoRank));
    }
  };

  PairHash() = default;
  explicit PairHash(size_t pairs) { allocate(pairs); }

  View view() const {
    return {entries_.data(), pilots_.data(), entries_.size(), multiplier_, bucket_shift_};
  }

  // An entry is `View::key(left, right) | rank`. Inserting a pair again replaces its rank. Lookups
  // may be made between insertions.
  void insert(u64 entry);
  // The entries whose rank is below `limit`, as a table of their own.
  PairHash below(u32 limit) const;
  // Frees the memory that only `insert` and `below` need.
  void finish() { building_ = {}; }
  // Every rank must be below `ranks`.
  void transfer(Archive& archive, size_t ranks);

 private:
  // The multiplier for pilot 0. It is odd, and large enough to mix a hash's low bits into the top.
  static constexpr u64 kFirstPilot = 0x2545F491;
  static constexpr u64 kEmpty = ~u64{0};

  void allocate(size_t pairs);
  bool add(u64 entry);
  bool place(size_t bucket, std::vector<size_t>& evicted, u64 first_pilot);
  template <class Visit>
  void for_entries(size_t bucket, const Visit& visit);

  Table<u64> entries_;
  Table<u8> pilots_;
  u64 multiplier_ = kGolden;
  u32 bucket_shift_ = 0;

  struct Building {
    // Each bucket's entries form a linked list. A link is an index into `links` plus one, or 0.
    struct Link {
      u64 entry;
      u32 next;
    };
    std::vector<u32> heads;
    std::vector<Link> links;
    // Whether each slot is in use. Trying a pilot reads only these bits, which stay in cache.
    std::vector<bool> taken;
  } building_;
};

}  // namespace piecemill
