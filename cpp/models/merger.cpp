#include "models/merger.hpp"

#include "base/interrupt.hpp"
#include "base/trie.hpp"

namespace piecemill {
namespace {

constexpr u32 kNarrowRun = kNarrowLane - 1;

}  // namespace

// Returns the end of the run that begins at `start`. A run can end only where no merge crosses.
// This picks the longest run that fits a narrow lane or, if none fits, the shortest run.
u32 Merger::run_end(const u32* symbols, u32 start, u32 end) const {
  if (end - start <= kNarrowRun || !crossings.known()) return end;
  const auto can_end = [&](u32 at) { return !crossings.may_join(symbols[at - 1], symbols[at]); };
  for (u32 at = start + kNarrowRun; at > start; --at) {
    if (can_end(at)) return at;
  }
  u32 at = start + kNarrowRun + 1;
  while (at < end && !can_end(at)) ++at;
  return at;
}

void Merger::list_runs(BpeScratch& scratch) const {
  scratch.runs.clear();
  u32 start = 0;
  for (const u32 word_end : scratch.word_ends) {
    for (u32 end = 0; start < word_end; start = end) {
      end = run_end(scratch.symbols.data(), start, word_end);
      scratch.runs.push({start, end - start});
    }
  }
  SymbolRun** narrow = scratch.narrow_runs.resize(scratch.runs.size());
  SymbolRun** other = scratch.other_runs.resize(scratch.runs.size());
  for (SymbolRun& run : scratch.runs) {
    *narrow = *other = &run;
    narrow += size_t{run.size <= kNarrowRun};
    other += size_t{run.size > kNarrowRun};
  }
  scratch.narrow_runs.set_end(narrow);
  scratch.other_runs.set_end(other);
}

// A run never has more ids than symbols, so its ids are written at the same offset in `ids` as its
// symbols have in `scratch.symbols`.
void Merger::merge_many(BpeScratch& scratch, Buffer<u32>& ids, Found* found) const {
  const Kernels& simd = kernels();
  const u32* const symbols = scratch.symbols.data();
  const size_t size = scratch.symbols.size();
  const auto base = static_cast<u32>(ids.size());
  u32* const out = ids.resize(base + size) + base;
  u32* const ranks = scratch.pair_ranks.resize(size);
  simd.rank_pairs(symbols, size, table, ranks);
  list_runs(scratch);
  const auto merge_with = [&](Kernels::MergeRuns kernel, const Buffer<SymbolRun*>& runs) {
    for (size_t at = 0; at < runs.size(); at += kLanes) {
      if (at > 0) checkpoint();
      kernel(symbols, ranks, {&runs[at], std::min(kLanes, runs.size() - at)}, table, out);
    }
  };
  merge_with(simd.merge_narrow, scratch.narrow_runs);
  SymbolRun** wide = scratch.other_runs.begin();
  for (SymbolRun* const run : scratch.other_runs) {
    if (run->size >= kWideLane) {
      run->size = 0;
    } else {
      *wide++ = run;
    }
  }
  scratch.other_runs.set_end(wide);
  merge_with(simd.merge_wide, scratch.other_runs);

  scratch.runs.push({static_cast<u32>(size), 0});
  const SymbolRun* run = scratch.runs.data();
  for (const u32 word_end : scratch.word_ends) {
    const u32 start = run->start;
    Found word{base + start, 0, start < word_end};
    for (; run->start < word_end; ++run) {
      u32* const to = out + start + word.count;
      if (run->size == 0) [[unlikely]] {
        Buffer<u32>& merged = scratch.merged_ids;
        merged.clear();
        merge_long({symbols + run->start, symbols + run[1].start}, scratch, merged);
        word.cacheable &= std::ranges::none_of(merged, [&](u32 id) { return guarded[id] != 0; });
        word.count += static_cast<u32>(std::ranges::copy(merged, to).out - to);
        continue;
      }
      if (word.count > 0) std::memmove(to, out + run->start, run->size * sizeof(u32));
      word.count += run->size;
    }
    *found++ = word;
  }
}

void Merger::merge_window(std::span<const u32> symbols, size_t fewest, BpeScratch& scratch) const {
  const auto size = static_cast<u32>(symbols.size());
  u32* const held = scratch.held.resize(size + 1);
  u32* const next = scratch.next.resize(size + 1);
  u32* const previous = scratch.previous.resize(size + 1);
  u32* const ranks = scratch.ranks.resize(size);
  std::ranges::copy(symbols, held);
  held[size] = kNoId;
  // A tournament tree, whose root is the best merge. Leaf `size + i` has the rank of the pair at i
  // in its high bits, and i in its low bits.
  u64* const tree = scratch.tournament.resize(size_t{size} * 2);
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

// Merges the word one window at a time. A sequence of tokens is BPE's result exactly when every two
// neighbours are BPE's result on their own text. So each window starts a few tokens before the end
// of the output so far, and replaces those tokens if its first token is unchanged. If that token
// differs, the window is tried again from further back.
void Merger::merge_long(std::span<const u32> symbols, BpeScratch& scratch, Buffer<u32>& ids) const {
  constexpr size_t kWindow = 256;
  constexpr size_t kTokensBack = 2;
  const size_t base = ids.size();
  Buffer<u32>& starts = scratch.merged_starts;
  starts.clear();
  for (size_t done = 0, back = kTokensBack; done < symbols.size();) {
    if (done > 0) checkpoint();
    const size_t kept = starts.size() - std::min(back, starts.size());
    const size_t from = starts.empty() ? 0 : starts[kept];
    const size_t to = std::min(symbols.size(), done + std::max(kWindow, (done - from) * 4));
    merge_window(symbols.subspan(from, to - from), 1, scratch);
    if (kept > 0 && from + scratch.next[0] != starts[kept + 1]) {
      back *= 2;
      continue;
    }
    ids.resize(base + kept);
    starts.resize(kept);
    for (u32 at = 0; at < to - from; at = scratch.next[at]) {
      ids.push(scratch.held[at]);
      starts.push(static_cast<u32>(from + at));
    }
    done = to;
    back = kTokensBack;
  }
}

Merger::Halves Merger::halves(std::span<const u32> symbols, BpeScratch& scratch) const {
  // Only a damaged file, whose merges form a cycle, can produce a token this long. Splitting it
  // would never end.
  if (symbols.size() > Trie::kDeepest) throw std::invalid_argument("the merges are damaged");
  merge_window(symbols, 2, scratch);
  return {scratch.held[0], scratch.held[scratch.next[0]], scratch.next[0]};
}

}  // namespace piecemill
