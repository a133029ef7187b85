// BPE on many short words in step. Part of generic.hpp.
//
// One word's merges are a chain of dependent table lookups, and its end is a mispredicted branch.
// Here each round makes one merge in every unfinished word, with no branch that depends on data.

struct alignas(64) Lane {
  // For each symbol, the rank of merging it with the next, above five bits of its position.
  u32 ranks[kLaneWidth];
  u32 symbols[kLaneWidth];
};

constexpr u32 kNoMerge = MergeLookup::kNoRank * kLaneWidth;

// `alive` has a bit for each symbol in the lane. An irregular merge clears bit 0.
PIECEMILL_INLINE void merge_once(Lane& lane, u32& alive, u32 best, const MergeLookup& table) {
  const u32 left = best % kLaneWidth;
  const u32 result = table.results[best / kLaneWidth];
  const u32 symbol = result & kNoId;
  const u32 later = alive & (~1U << left);
  const u32 right = lowest(later);
  const u32 next = lowest(later & (later - 1));
  const auto before = static_cast<u32>(31 - std::countl_zero((alive & ((1U << left) - 1)) | 1));
  alive &= ~((1U << right) | u32{result >= MergeLookup::kIrregular});
  lane.symbols[left] = symbol;
  lane.ranks[right] = kNoMerge;
  lane.ranks[before] = (table.rank(lane.symbols[before], symbol) * kLaneWidth) + before;
  lane.ranks[left] = (table.rank(symbol, lane.symbols[next]) * kLaneWidth) + left;
}

void merge_short(const u32* symbols, const u32* bounds, size_t runs, const MergeLookup& merges,
                 u32* ids, u32* counts) {
  const MergeLookup table = merges;
  // first_ranks[i] is for the symbol before symbols[bounds[0] + i].
  u32 first_ranks[(kLanes + 1) * kLaneWidth];
  first_ranks[0] = 0;
  for (u32 at = bounds[0] + 1; at < bounds[runs]; ++at) {
    first_ranks[at - bounds[0]] = table.rank(symbols[at - 1], symbols[at]);
  }

  Lane lanes[kLanes + 1];
  u32 alive[kLanes];
  u32 active[kLanes];
  for (u32 run = 0; run < runs; ++run) {
    Lane& lane = lanes[run];
    const u32 size = bounds[run + 1] - bounds[run];
    const u32* ranks = first_ranks + (bounds[run] - bounds[0]);
    for (u32 at = 0; at < kLaneWidth; ++at) {
      lane.ranks[at] = choose(at - 1 < size - 1, (ranks[at] * kLaneWidth) + at, kNoMerge);
    }
    std::memcpy(reinterpret_cast<u8*>(&lane) + offsetof(Lane, symbols) + sizeof(u32),
                symbols + bounds[run], sizeof lane.symbols);
    lane.symbols[0] = lane.symbols[size + 1] = kNoId;
    alive[run] = (4U << size) - 1;
    active[run] = run;
  }

  u32 best[kLanes];
  for (size_t count = runs; count > 0;) {
    size_t kept = 0;
    for (size_t index = 0; index < count; ++index) {
      const u32 run = active[index];
      const u32 least = least_rank(lanes[run].ranks);
      active[kept] = run;
      best[kept] = least;
      kept += size_t{least < kNoMerge};
    }
    count = kept;
    for (size_t index = 0; index < count; ++index) {
      merge_once(lanes[active[index]], alive[active[index]], best[index], table);
    }
  }

  for (size_t run = 0; run < runs; ++run) {
    u32 bits = alive[run] & ~1U;
    counts[run] = choose((alive[run] & 1) != 0, static_cast<u32>(std::popcount(bits)) - 1, 0U);
    u32* const end = ids + counts[run];
    do {
      for (int index = 0; index < 8; ++index, bits &= bits - 1) {
        *ids++ = lanes[run].symbols[std::countr_zero(bits) % kLaneWidth];
      }
    } while (ids < end);
    ids = end;
  }
}
