// Applies BPE to many short runs of symbols in lockstep. Part of generic.hpp.
//
// Merging one word at a time is slow: each table lookup depends on the one before, and the end of
// the loop is a mispredicted branch. Here each round makes one merge in every unfinished run, with
// no branch that depends on data, and prefetches all of its lookups before it reads any.
//
// Each run has a fixed-size array, its "lane", in which symbols never move. A merged symbol
// replaces its left half, and a bit mask says which positions are still alive. The last position
// holds the sentinel kNoId, which merges with nothing and acts as the neighbour of both ends. Each
// position has a "candidate": the rank of merging it with the next symbol in the high bits, and the
// position itself in the low bits. So the minimum candidate is the best merge, and the leftmost one
// in a tie:
//
//   symbols     t     i     d     e     ...  kNoId         t     id    -     e    ...  kNoId
//   candidates  90|0  40|1  70|2  none       none    ──▶   55|0  80|1  none  none      none
//   alive       1     1     1     1          1             1     1     0     1         1

constexpr u32 kNoCandidate = MergeTable::kNoRank * kWideLane;

// Constants that turn ranks into a lane's initial candidates. Subtracting `negated_places` adds
// each position's number, as Sixteen has no addition. `least_candidates` is zeros followed by
// kNoCandidate. It is read from an offset that leaves size - 1 zeros, so taking the maximum with it
// disables every position that has no next symbol.
struct LaneRamps {
  i32 negated_places[kWideLane] = {};
  i32 least_candidates[kWideLane * 2] = {};

  constexpr LaneRamps() {
    for (u32 place = 0; place < kWideLane; ++place) {
      negated_places[place] = -static_cast<i32>(place);
      least_candidates[kWideLane + place] = kNoCandidate;
    }
  }
};
constexpr LaneRamps kLaneRamps;

void rank_pairs(const u32* symbols, size_t size, const MergeTable& merges, u32* ranks) {
  constexpr size_t kAtOnce = 256;
  constexpr u32 kSide = MergeTable::kGridSide;
  const MergeTable::View table = merges.view();
  const u32* const grid = merges.grid();
  for (size_t first = 0; first + 1 < size; first += kAtOnce) {
    const size_t end = std::min(first + kAtOnce, size - 1);
    u32 any = 0;
    for (size_t at = first; at <= end; ++at) any |= symbols[at];
    if (any < kSide) {
      for (size_t at = first; at < end; ++at) {
        ranks[at] =
            (MergeTable::kNoRank - grid[(symbols[at] * kSide) + symbols[at + 1]]) * kWideLane;
      }
      continue;
    }
    const u64* entries[kAtOnce];
    for (size_t at = first; at < end; ++at) {
      prefetch(entries[at - first] = table.entry(table.key(symbols[at], symbols[at + 1])));
    }
    for (size_t at = first; at < end; ++at) {
      ranks[at] =
          table.rank(table.key(symbols[at], symbols[at + 1]), *entries[at - first]) * kWideLane;
    }
  }
}

template <u32 kWidth, bool kRanksAreResults>
class LaneMerger {
 public:
  PIECEMILL_INLINE void load(const u32* symbols, const u32* ranks,
                             std::span<SymbolRun* const> runs) {
    for (size_t index = 0; index < runs.size(); ++index) {
      const auto [start, size] = *runs[index];
      Lane& lane = lanes_[index];
      const auto as_signed = [](const u32* numbers) {
        return reinterpret_cast<const i32*>(numbers);
      };
      for (size_t at = 0; at < kWidth; at += 16) {
        Sixteen::load(as_signed(ranks) + start + at)
            .minus(Sixteen::load(kLaneRamps.negated_places + at))
            .max(Sixteen::load(kLaneRamps.least_candidates + (kWideLane + 1 - size) + at))
            .store(reinterpret_cast<i32*>(lane.candidates) + at);
        Sixteen::load(as_signed(symbols) + start + at)
            .store(reinterpret_cast<i32*>(lane.symbols) + at);
      }
      lane.symbols[kEdge] = kNoId;
      lane.alive = ((u64{1} << size) - 1) | (u64{1} << kEdge);
      lane.results_seen = 0;
    }
  }

  // With kEarly, this makes only the merges in the small table of early merges, and prefetches the
  // full table's entries for the next pass. Any pair that the small table lacks ranks after all the
  // pairs that it has, so merges still happen in the right order.
  template <bool kEarly>
  PIECEMILL_INLINE void merge(size_t count, const MergeTable& merges) {
    const MergeTable::View whole = merges.view();
    const MergeTable::View table = kEarly ? merges.early() : whole;
    const auto keep_if_it_merges = [](Lane& lane, u32 candidate, Turn*& next) {
      next->lane = &lane;
      next->candidate = candidate;
      next += size_t{candidate < (kEarly ? MergeTable::kEarlyRanks * kWideLane : kNoCandidate)};
    };
    const u32* const results = merges.results();
    Turn* next = turns_;
    for (Lane& lane : std::span(lanes_, count))
      keep_if_it_merges(lane, least<kWidth>(lane.candidates), next);
    while (next > turns_) {
      const std::span<Turn> round(turns_, std::exchange(next, turns_));
      for (Turn& turn : round) {
        Lane& lane = *turn.lane;
        const u32 place = turn.candidate % kWidth;
        u32 symbol = turn.candidate / kWideLane;
        if constexpr (!kRanksAreResults) {
          lane.results_seen |= results[symbol];
          symbol = results[symbol] & kNoId;
        }
        const u64 later = lane.alive & (~u64{1} << place);
        const u64 beyond = later & (later - 1);
        const u64 earlier = lane.alive & ((u64{1} << place) - 1);
        // If there is no earlier symbol, this wraps around to the sentinel at kEdge.
        const u32 before = (63 - static_cast<u32>(std::countl_zero(earlier))) % kWidth;
        lane.alive ^= later ^ beyond;
        lane.symbols[place] = symbol;
        lane.candidates[before] = lane.candidates[place] = lane.candidates[lowest(later)] =
            kNoCandidate;
        const auto start_lookup = [&](Lookup& lookup, u32 at, u64 key) {
          lookup = {key, table.entry(key), at};
          prefetch(kEarly ? whole.entry(key) : lookup.entry);
        };
        start_lookup(turn.lookups[0], before, table.key(lane.symbols[before], symbol));
        start_lookup(turn.lookups[1], place, table.key(symbol, lane.symbols[lowest(beyond)]));
      }
      for (const Turn& turn : round) {
        Lane& lane = *turn.lane;
        // The vector load comes first: right after a narrow store to the lane, it would stall.
        u32 best = least<kWidth>(lane.candidates);
        for (const auto [key, entry, at] : turn.lookups) {
          best = std::min(best, lane.candidates[at] = (table.rank(key, *entry) * kWideLane) + at);
        }
        keep_if_it_merges(lane, best, next);
      }
    }
  }

  PIECEMILL_INLINE void rank_again(size_t count, const MergeTable& merges) {
    for (Lane& lane : std::span(lanes_, count)) {
      for (u64 alive = lane.alive; (alive & (alive - 1)) != 0; alive &= alive - 1) {
        const u32 at = lowest(alive);
        const u32 rank = merges.rank(lane.symbols[at], lane.symbols[lowest(alive & (alive - 1))]);
        lane.candidates[at] = (rank * kWideLane) + at;
      }
    }
  }

  PIECEMILL_INLINE void unload(std::span<SymbolRun* const> runs, u32* ids) const {
    for (size_t index = 0; index < runs.size(); ++index) {
      const Lane& lane = lanes_[index];
      u64 alive = lane.alive ^ (u64{1} << kEdge);
      u32* out = ids + runs[index]->start;
      const auto count = static_cast<u32>(std::popcount(alive));
      runs[index]->size = choose(lane.results_seen < MergeTable::kIrregular, count, 0U);
      if constexpr (kWidth == kNarrowLane) {
        out = pick_of_eight(lane.symbols, static_cast<u8>(alive), out);
        pick_of_eight(lane.symbols + 8, static_cast<u8>(alive >> 8), out);
      } else {
        for (; alive != 0; alive &= alive - 1) *out++ = lane.symbols[lowest(alive)];
      }
    }
  }

 private:
  static constexpr u32 kEdge = kWidth - 1;

  struct alignas(32) Lane {
    u32 candidates[kWidth];
    u32 symbols[kWidth];
    u64 alive;
    u32 results_seen;
  };
  struct Lookup {
    u64 key;
    const u64* entry;
    u32 place;
  };
  // One lane's work in a round: its best candidate, and the lookups for the two new pairs that this
  // merge creates.
  struct Turn {
    Lane* lane;
    u32 candidate;
    Lookup lookups[2];
  };

  Lane lanes_[kLanes];
  Turn turns_[kLanes];
};

template <u32 kWidth, bool kRanksAreResults>
void merge_in_lanes(const u32* symbols, const u32* ranks, std::span<SymbolRun* const> runs,
                    const MergeTable& merges, u32* ids) {
  LaneMerger<kWidth, kRanksAreResults> merger;
  merger.load(symbols, ranks, runs);
  // With so few runs, the waits for memory cannot overlap. Start with the table of early merges,
  // which is likely to be in cache.
  constexpr size_t kFewRuns = 3;
  if (runs.size() <= kFewRuns && merges.has_early()) {
    merger.template merge<true>(runs.size(), merges);
    merger.rank_again(runs.size(), merges);
  }
  merger.template merge<false>(runs.size(), merges);
  merger.unload(runs, ids);
}

template <u32 kWidth>
void merge_runs(const u32* symbols, const u32* ranks, std::span<SymbolRun* const> runs,
                const MergeTable& merges, u32* ids) {
  (merges.ranks_are_results() ? merge_in_lanes<kWidth, true>
                              : merge_in_lanes<kWidth, false>)(symbols, ranks, runs, merges, ids);
}
