// BPE on many short words in step. Part of generic.hpp.
//
// One word's merges are a chain of dependent table lookups, and its end is a mispredicted branch.
// Here each round makes one merge in every unfinished word, with no branch that depends on data,
// and asks for all of its lookups before it reads any.

struct alignas(64) Lane {
  // For each symbol, the rank of merging it with the next, above five bits of its position.
  u32 ranks[kLaneWidth];
  u32 symbols[kLaneWidth];
};

constexpr u32 kNoMerge = MergeTable::kNoRank * kLaneWidth;

PIECEMILL_INLINE MergeTable::Place ask(const MergeTable::View& table, u32 left, u32 right) {
  const MergeTable::Place place = table.place(left, right);
  prefetch(table.buckets + place.bucket);
  return place;
}

PIECEMILL_INLINE u32 answer(const MergeTable::View& table, MergeTable::Place place) {
  const u32 ways = equal_of_eight(table.buckets[place.bucket].tags, place.tag);
  return table.rank(place, lowest(ways | (1U << MergeTable::kWays)));
}

class LaneMerger {
 public:
  explicit LaneMerger(const MergeTable& merges) : table_(merges.view()) {}

  PIECEMILL_INLINE void load(const u32* symbols, const u32* bounds, size_t runs) {
    const MergeTable::View table = table_;
    const u32* const first = symbols + bounds[0];
    const u32 total = bounds[runs] - bounds[0];
    MergeTable::Place places[kLanes * kLaneWidth];
    // Item i is for the pair that ends with symbol i.
    u32 ranks[(kLanes + 1) * kLaneWidth];
    u16 beyond_grid[kLanes * kLaneWidth];
    size_t count = 0;
    for (u32 at = 1; at < total; ++at) {
      const u32 cell = (first[at - 1] * MergeTable::kGridSide) + first[at];
      const bool in_grid = (first[at - 1] | first[at]) < MergeTable::kGridSide;
      ranks[at] = MergeTable::kNoRank - table.grid[choose(in_grid, cell, 0U)];
      beyond_grid[count] = static_cast<u16>(at);
      count += size_t{!in_grid};
    }
    for (size_t index = 0; index < count; ++index) {
      places[index] = ask(table, first[beyond_grid[index] - 1], first[beyond_grid[index]]);
    }
    for (size_t index = 0; index < count; ++index)
      ranks[beyond_grid[index]] = answer(table, places[index]);
    for (u32 run = 0; run < runs; ++run) {
      Lane& lane = lanes_[run];
      const u32 size = bounds[run + 1] - bounds[run];
      const u32* const own = ranks + (bounds[run] - bounds[0]);
      for (u32 at = 0; at < kLaneWidth; ++at) {
        lane.ranks[at] = choose(at - 1 < size - 1, (own[at] * kLaneWidth) + at, kNoMerge);
      }
      std::memcpy(lane.symbols + 1, symbols + bounds[run], sizeof lane.symbols - sizeof(u32));
      lane.symbols[0] = lane.symbols[size + 1] = kNoId;
      alive_[run] = (4U << size) - 1;
      active_[run] = run;
    }
  }

  PIECEMILL_INLINE void merge(size_t count) {
    const MergeTable::View table = table_;
    struct Step {
      u32 best, before;
      MergeTable::Place places[2];
    } steps[kLanes];
    while (count > 0) {
      size_t kept = 0;
      for (size_t index = 0; index < count; ++index) {
        const u32 run = active_[index];
        const u32 best = least_rank(lanes_[run].ranks);
        prefetch(table.results + (best / kLaneWidth));
        active_[kept] = run;
        steps[kept].best = best;
        kept += size_t{best < kNoMerge};
      }
      count = kept;
      for (size_t index = 0; index < count; ++index) {
        Step& step = steps[index];
        Lane& lane = lanes_[active_[index]];
        u32& alive = alive_[active_[index]];
        const u32 left = step.best % kLaneWidth;
        const u32 result = table.results[step.best / kLaneWidth];
        const u32 later = alive & (~1U << left);
        const u32 right = lowest(later);
        step.before = static_cast<u32>(std::countl_zero((alive & ((1U << left) - 1)) | 1)) ^ 31;
        alive &= ~((1U << right) | u32{result >= MergeTable::kIrregular});
        const u32 symbol = lane.symbols[left] = result & kNoId;
        lane.ranks[right] = kNoMerge;
        step.places[0] = ask(table, lane.symbols[step.before], symbol);
        step.places[1] = ask(table, symbol, lane.symbols[lowest(later & (later - 1))]);
      }
      for (size_t index = 0; index < count; ++index) {
        const Step& step = steps[index];
        u32* const ranks = lanes_[active_[index]].ranks;
        const u32 left = step.best % kLaneWidth;
        ranks[step.before] = (answer(table, step.places[0]) * kLaneWidth) + step.before;
        ranks[left] = (answer(table, step.places[1]) * kLaneWidth) + left;
      }
    }
  }

  PIECEMILL_INLINE void unload(size_t runs, u32* ids, u32* counts) const {
    for (size_t run = 0; run < runs; ++run) {
      const u32 bits = alive_[run] & ~1U;
      counts[run] = choose((alive_[run] & 1) != 0, static_cast<u32>(std::popcount(bits)) - 1, 0U);
      pick_symbols(lanes_[run].symbols, bits, ids);
      ids += counts[run];
    }
  }

 private:
  MergeTable::View table_;
  Lane lanes_[kLanes];
  // A bit for each symbol in a lane. An irregular merge clears bit 0.
  u32 alive_[kLanes];
  u32 active_[kLanes];
};

void merge_short(const u32* symbols, const u32* bounds, size_t runs, const MergeTable& merges,
                 u32* ids, u32* counts) {
  LaneMerger merger(merges);
  merger.load(symbols, bounds, runs);
  merger.merge(runs);
  merger.unload(runs, ids, counts);
}
