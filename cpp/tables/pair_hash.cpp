#include "tables/pair_hash.hpp"

#include "base/archive.hpp"

namespace piecemill {
namespace {

constexpr u64 kKeyBits = ~u64{PairHash::kNoRank};
constexpr u64 kPilots = 256;
// A fuller table would be only a little smaller, and much slower to build.
constexpr size_t kSlotsPerTenPairs = 17;
// If inserting one pair causes this many evictions, the table is rebuilt with another hash.
constexpr u64 kMostEvictions = 1000;

}  // namespace

void PairHash::allocate(size_t pairs) {
  entries_ = Table<u64>((pairs * kSlotsPerTenPairs / 10) + 256, Use::kDense);
  std::ranges::fill(entries_, kEmpty);
  // From 1.25 to 2.5 pairs a bucket.
  const auto bits = static_cast<u32>(std::bit_width((pairs * 2 / 5) + 64));
  bucket_shift_ = 64 - bits;
  pilots_ = Table(std::vector<u8>(size_t{1} << bits));
  building_ = {std::vector<u32>(pilots_.size()), {}, std::vector<bool>(entries_.size())};
  building_.links.reserve(pairs);
}

template <class Visit>
void PairHash::for_entries(size_t bucket, const Visit& visit) {
  for (u32 link = building_.heads[bucket]; link != 0; link = building_.links[link - 1].next) {
    visit(building_.links[link - 1].entry);
  }
}

// Finds a pilot that puts all of a bucket's pairs in free slots. If there is none, an arbitrary
// pilot is used anyway, and the buckets that held its slots are added to `evicted`, to be placed
// again. Returns false if the bucket's own pairs collide with each other under every pilot.
bool PairHash::place(size_t bucket, std::vector<size_t>& evicted, u64 first_pilot) {
  const View table = view();
  std::vector<bool>& taken = building_.taken;
  const auto free_slots = [&](size_t freed) {
    for_entries(freed, [&](u64 entry) {
      const size_t slot = table.slot(entry & kKeyBits, pilots_[freed]);
      if ((entries_[slot] ^ entry) > kNoRank) return;
      entries_[slot] = kEmpty;
      taken[slot] = false;
    });
  };
  free_slots(bucket);
  for (u64 attempt = 0; attempt < kPilots * 2; ++attempt) {
    const bool evicts = attempt >= kPilots;
    const auto pilot = static_cast<u8>(attempt + first_pilot);
    bool fits = true;
    for_entries(bucket, [&](u64 entry) { fits &= !taken[table.slot(entry & kKeyBits, pilot)]; });
    if (!fits && !evicts) continue;
    fits = true;
    pilots_[bucket] = pilot;
    for_entries(bucket, [&](u64 entry) {
      const size_t slot = table.slot(entry & kKeyBits, pilot);
      if (taken[slot]) {
        const size_t owner = table.bucket(entries_[slot] & kKeyBits);
        fits &= owner != bucket;
        if (owner != bucket) free_slots(evicted.emplace_back(owner));
      }
      entries_[slot] = entry;
      taken[slot] = true;
    });
    if (fits) return true;
    free_slots(bucket);
  }
  return false;
}

// Adds the entry to its bucket's list and tries to give it a slot. Returns false if that leaves any
// entry without a slot, in which case the table must be rebuilt.
bool PairHash::add(u64 entry) {
  const u64 key = entry & kKeyBits;
  const size_t bucket = view().bucket(key);
  const size_t slot = view().slot(key, pilots_[bucket]);
  const bool taken = building_.taken[slot];
  if (taken && (entries_[slot] & kKeyBits) == key) {
    for_entries(bucket, [&](u64& listed) { listed = listed == entries_[slot] ? entry : listed; });
    entries_[slot] = entry;
    return true;
  }
  building_.links.push_back({entry, building_.heads[bucket]});
  building_.heads[bucket] = static_cast<u32>(building_.links.size());
  if (!taken) {
    entries_[slot] = entry;
    building_.taken[slot] = true;
    return true;
  }
  std::vector<size_t> evicted;
  bool placed = place(bucket, evicted, slot);
  for (u64 turn = 1; placed && !evicted.empty(); ++turn) {
    const size_t next = evicted.back();
    evicted.pop_back();
    placed = turn < kMostEvictions && place(next, evicted, turn * kGolden >> 56);
  }
  return placed;
}

void PairHash::insert(u64 entry) {
  if (add(entry)) return;
  const std::vector<Building::Link> all = std::move(building_.links);
  for (size_t pairs = entries_.size() * 10 / kSlotsPerTenPairs;; pairs += pairs / 8) {
    multiplier_ *= kSilver;
    allocate(pairs);
    if (std::ranges::all_of(all, [&](const auto& link) { return add(link.entry); })) return;
  }
}

PairHash PairHash::below(u32 limit) const {
  PairHash early(limit);
  for (const Building::Link& link : building_.links) {
    if ((link.entry & kNoRank) < limit) early.insert(link.entry);
  }
  early.finish();
  return early;
}

void PairHash::transfer(Archive& archive, size_t ranks) {
  archive(entries_, pilots_, multiplier_, bucket_shift_);
  Archive::require(!entries_.empty() && bucket_shift_ - 32 < 32 &&
                       pilots_.size() == size_t{1} << (64 - bucket_shift_),
                   "the merges");
  // The merge kernels use kNoId as the sentinel at a word's ends, so no pair may contain it.
  const auto valid = [ranks](u64 entry) {
    const bool at_edge =
        (entry >> (kIdBits + kRankBits) == kNoId) | (((entry >> kRankBits) & kNoId) == kNoId);
    return (entry == kEmpty) | (((entry & kNoRank) < ranks) & !at_edge);
  };
  Archive::require_all(entries_, valid, "the merges");
}

}  // namespace piecemill
