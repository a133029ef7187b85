#include "models/merger.hpp"

#include "base/interrupt.hpp"

namespace piecemill {

// The end of the longest run from `start` that fits a lane and that no merge reaches out of, or
// failing that, of the shortest such run of any length.
u32 Merger::run_end(const u32* symbols, u32 start, u32 end) const {
  if (end - start <= kLaneSymbols || !crossings.known()) return end;
  const auto can_cut = [&](u32 at) { return !crossings.may_join(symbols[at - 1], symbols[at]); };
  for (u32 at = start + kLaneSymbols; at > start; --at) {
    if (can_cut(at)) return at;
  }
  u32 at = start + kLaneSymbols + 1;
  while (at < end && !can_cut(at)) ++at;
  return at;
}

void Merger::merge_many(std::span<const u32> ends, ModelScratch& scratch, Buffer<u32>& ids,
                        Found* found) const {
  const u32* const symbols = scratch.symbols.data();
  u32 bounds[kLanes + 1] = {0};
  Found* owners[kLanes];
  size_t waiting = 0;
  // A word's runs are appended in order, so its ids are adjacent.
  const auto claim = [&](Found& word, size_t count) {
    word.count += static_cast<u32>(count);
    word.start = static_cast<u32>(ids.size()) - word.count;
  };
  const auto merge_slowly = [&](Found& word, u32 start, u32 end) {
    const size_t first = ids.size();
    merge_long({symbols + start, symbols + end}, scratch, ids);
    claim(word, ids.size() - first);
    word.settled &= std::none_of(&ids[first], ids.end(), [&](u32 id) { return guarded[id]; });
  };
  const auto flush = [&] {
    if (waiting == 0) return;
    if (waiting == kLanes) checkpoint();
    u32 merged[(kLanes + 1) * kLaneWidth];
    u32 counts[kLanes];
    kernels().merge_short(symbols, bounds, waiting, table, merged, counts);
    const u32* next = merged;
    for (size_t run = 0; run < waiting; next += counts[run++]) {
      if (counts[run] == 0) [[unlikely]] {
        merge_slowly(*owners[run], bounds[run], bounds[run + 1]);
        continue;
      }
      u32* const out = ids.room(kLaneWidth);
      std::memcpy(out, next, kLaneWidth * sizeof(u32));
      ids.set_end(out + counts[run]);
      claim(*owners[run], counts[run]);
    }
    bounds[0] = bounds[std::exchange(waiting, 0)];
  };
  u32 start = 0;
  for (const u32 word_end : ends) {
    Found& word = *found++;
    word = {0, 0, start < word_end};
    for (u32 end = 0; start < word_end; start = end) {
      end = run_end(symbols, start, word_end);
      if (end - start > kLaneSymbols) {
        flush();
        merge_slowly(word, start, end);
        bounds[0] = end;
      } else {
        owners[waiting++] = &word;
        bounds[waiting] = end;
        if (waiting == kLanes) flush();
      }
    }
  }
  flush();
}

void Merger::merge_window(std::span<const u32> symbols, size_t fewest,
                          ModelScratch& scratch) const {
  const auto size = static_cast<u32>(symbols.size());
  u32* const held = scratch.merged.resize(size + 1);
  u32* const next = scratch.links.resize(size_t{size + 1} * 2);
  u32* const previous = next + size + 1;
  u32* const ranks = scratch.ranks.resize(size);
  std::ranges::copy(symbols, held);
  held[size] = kNoId;
  // A tournament tree: leaf `size + i` has the priority of the pair at i, above i.
  u64* const tree = scratch.tree.resize(size_t{size} * 2);
  constexpr u64 kNone = ~u64{0};
  const auto leaf = [&](u32 at) {
    const u32 rank = ranks[at] = table.rank(held[at], held[next[at]]);
    if (rank == MergeTable::kNoRank) return kNone;
    return (u64{tie_leaders.empty() ? rank : tie_leaders[rank]} << 32) | at;
  };
  const auto update = [&](u32 at, u64 value) {
    size_t node = size_t{size} + at;
    for (tree[node] = value; node > 1; tree[node /= 2] = value) {
      value = std::min(value, tree[node ^ 1]);
    }
  };
  for (u32 at = 0; at < size; ++at) {
    next[at] = at + 1;
    previous[at + 1] = at;
    tree[size + at] = leaf(at);
  }
  for (size_t node = size - 1; node > 0; --node) {
    tree[node] = std::min(tree[node * 2], tree[(node * 2) + 1]);
  }
  for (size_t left = size; left > fewest && tree[1] != kNone; --left) {
    const auto at = static_cast<u32>(tree[1]);
    const u32 gone = next[at];
    held[at] = table.result(ranks[at]);
    next[at] = next[gone];
    previous[next[at]] = at;
    update(gone, kNone);
    update(at, leaf(at));
    if (at > 0) update(previous[at], leaf(previous[at]));
  }
}

// A sequence of tokens is BPE's result exactly when each two neighbours are BPE's result on their
// own text. So a window that starts at an earlier token may replace everything from there on,
// provided that it yields that same token first. If it does not, a window further back is tried.
void Merger::merge_long(std::span<const u32> symbols, ModelScratch& scratch,
                        Buffer<u32>& ids) const {
  constexpr size_t kWindow = 256;
  constexpr size_t kTokensBack = 2;
  const size_t base = ids.size();
  Buffer<u32>& starts = scratch.starts;
  starts.clear();
  for (size_t done = 0, back = kTokensBack; done < symbols.size();) {
    if (done > 0) checkpoint();
    const size_t kept = starts.size() - std::min(back, starts.size());
    const size_t from = starts.empty() ? 0 : starts[kept];
    const size_t to = std::min(symbols.size(), done + std::max(kWindow, (done - from) * 4));
    merge_window(symbols.subspan(from, to - from), 1, scratch);
    if (kept > 0 && from + scratch.links[0] != starts[kept + 1]) {
      back *= 2;
      continue;
    }
    ids.resize(base + kept);
    starts.resize(kept);
    for (u32 at = 0; at < to - from; at = scratch.links[at]) {
      ids.push(scratch.merged[at]);
      starts.push(static_cast<u32>(from + at));
    }
    done = to;
    back = kTokensBack;
  }
}

Merger::Halves Merger::halves(std::span<const u32> symbols, ModelScratch& scratch) const {
  merge_window(symbols, 2, scratch);
  return {scratch.merged[0], scratch.merged[scratch.links[0]], scratch.links[0]};
}

}  // namespace piecemill
