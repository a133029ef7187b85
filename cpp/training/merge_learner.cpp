// BPE training. All words lie in one array of cells, a "place" is an index into that array, and
// each pair of adjacent tokens has a list of the places where it occurs. The header has an example.
#include "training/merge_learner.hpp"

#include <limits>
#include <string>
#include <unordered_map>

namespace piecemill {
namespace {

constexpr size_t kBlock = 1024;
constexpr u64 kMaxWeight = std::numeric_limits<u32>::max();

// Appends each word's ids and then `boundary`.
void encode_words(const Model& model, std::span<const Word> words, u32 boundary,
                  ModelScratch& scratch, std::vector<u32>& out) {
  Buffer<u32> ids;
  Found found[kBlock];
  model.encode_many(words, scratch, ids, found);
  for (size_t index = 0; index < words.size(); ++index) {
    auto [start, count, cacheable] = found[index];
    if (!cacheable) {
      double carry = 0;
      start = static_cast<u32>(ids.size());
      model.encode_exact({words[index], AllowedSpecials(), ids, nullptr, carry}, scratch);
      count = static_cast<u32>(ids.size()) - start;
    }
    out.insert(out.end(), ids.data() + start, ids.data() + start + count);
    out.push_back(boundary);
  }
}

}  // namespace

MergeLearner::MergeLearner(const Words& words, const Model& model, std::vector<u32> lengths,
                           u32 longest, size_t most_merges, u32 threads)
    : pair_before_(lengths.size() + most_merges),
      pair_after_(pair_before_.size()),
      index_(pair_before_.size()),
      lengths_(std::move(lengths)),
      longest_(longest) {
  const Vocab& vocab = model.vocab();
  if (lengths_.size() != vocab.size()) throw std::invalid_argument("each id needs a length");
  for (u32 id = 0; id < vocab.size(); ++id) {
    tokens_.push(vocab.tokens[id]);
    index_.insert(tokens_, id);
  }
  lay_out(words, model, threads);
  count_first_pairs();
}

void MergeLearner::lay_out(const Words& words, const Model& model, u32 threads) {
  // A word whose count does not fit a 32-bit weight is stored several times.
  std::vector<Word> texts;
  std::vector<u32> weights;
  for (size_t index = 0; index < words.size(); ++index) {
    for (u64 left = words.counts[index]; left > 0; left -= weights.back()) {
      texts.push_back(words.texts[index]);
      weights.push_back(static_cast<u32>(std::min(left, kMaxWeight)));
    }
  }
  std::vector<std::vector<u32>> blocks((texts.size() + kBlock - 1) / kBlock);
  std::vector<ModelScratch> scratches(threads);
  const auto encode = [&](size_t block, u32 worker) {
    const auto rest = std::span(texts).subspan(block * kBlock);
    encode_words(model, rest.first(std::min(kBlock, rest.size())), kBoundary, scratches[worker],
                 blocks[block]);
  };
  run_tasks(blocks.size(), threads, encode);

  std::vector<size_t> starts{1};
  for (const auto& block : blocks) starts.push_back(starts.back() + block.size());
  cell_count_ = starts.back();
  cells_ = Table<Cell>(cell_count_, Use::kDense);
  cells_[0].symbol = kBoundary;
  const auto write = [&](size_t block, u32 /*worker*/) {
    const u32* weight = &weights[block * kBlock];
    Cell* cell = &cells_[starts[block]];
    for (const u32 id : std::exchange(blocks[block], {})) {
      *cell++ = {id < lengths_.size() && lengths_[id] > 0 ? id : kBoundary, 0, *weight, 1, 1};
      weight += id == kBoundary ? 1 : 0;
    }
  };
  run_tasks(blocks.size(), threads, write);
}

void MergeLearner::count_first_pairs() {
  // Pairs of small ids, such as those of bytes, are looked up in an array, and others in a map.
  constexpr u32 kGridSide = 512;
  std::vector<u32> grid(size_t{kGridSide} * kGridSide);
  std::unordered_map<u64, u32> others;
  // Reserve generously: pages that are never touched cost nothing, and growing would copy.
  pairs_.room(cell_count_ / 2);
  // Each cell is listed once at the start, and merging two cells adds at most two list entries.
  // So three entries for each cell are always enough.
  places_.room(cell_count_ * 3);
  advise_huge_pages(pairs_.data(), pairs_.capacity() * sizeof(Pair));
  advise_huge_pages(places_.data(), places_.capacity() * sizeof(u32));
  // Pair 0 is a dummy that means "no pair".
  new_pair(kBoundary, kBoundary);
  for (u32 place = 1; place + 1 < cell_count_; ++place) {
    if (place % 65536 == 0) checkpoint();
    const u32 left = cells_[place].symbol;
    const u32 right = cells_[place + 1].symbol;
    if (left == kBoundary || right == kBoundary) continue;
    u32& pair = (left | right) < kGridSide ? grid[(left * kGridSide) + right]
                                           : others[(u64{left} << kIdBits) | right];
    if (pair == 0) pair = new_pair(left, right);
    tally(place, pair);
  }
  make_lists(1);
  for (u32 place = 1; place < cell_count_; ++place) {
    if (cells_[place].pair != 0) add_to_list(place, cells_[place].pair);
  }
}

u32 MergeLearner::new_pair(u32 left, u32 right) {
  pairs_.push({0, left, right, 0, 0});
  return static_cast<u32>(pairs_.size() - 1);
}

// Records and counts an occurrence of a new pair, whose list of places is made later.
PIECEMILL_INLINE void MergeLearner::tally(u32 place, u32 pair) {
  cells_[place].pair = pair;
  pairs_[pair].count += cells_[place].weight;
  ++pairs_[pair].size;
}

PIECEMILL_INLINE void MergeLearner::add_to_list(u32 place, u32 pair) {
  places_[pairs_[pair].first + pairs_[pair].size++] = place;
}

// Reserves a list for each new pair, with room for the occurrences that `tally` counted, and makes
// the pair a candidate for merging.
void MergeLearner::make_lists(size_t first_pair) {
  size_t end = places_.size();
  for (size_t pair = first_pair; pair < pairs_.size(); ++pair) {
    pairs_[pair].first = static_cast<u32>(end);
    end += std::exchange(pairs_[pair].size, 0);
    push_candidate(pair);
  }
  places_.resize(end);
}

// Puts a pair in the heap with its current count, unless that is below the threshold.
void MergeLearner::push_candidate(size_t pair) {
  const Pair& held = pairs_[pair];
  if (held.count < heap_threshold_) return;
  heap_.push_back({held.count, (u64{held.left} << kIdBits) | held.right, static_cast<u32>(pair)});
  std::push_heap(heap_.begin(), heap_.end());
}

// Removes and returns the most frequent pair, or 0 if none is left. Counts in the heap may be
// stale, but counts only decrease, so a top entry whose count is still right is the best.
u32 MergeLearner::take_best() {
  // Each refill takes the pairs within this factor of the commonest, which keeps the heap small.
  constexpr u64 kHeapRange = 16;
  for (;;) {
    if (heap_.empty()) {
      u64 most = 0;
      for (size_t pair = 1; pair < pairs_.size(); ++pair) most = std::max(most, pairs_[pair].count);
      if (most == 0) return 0;
      heap_threshold_ = (most + kHeapRange - 1) / kHeapRange;
      for (size_t pair = 1; pair < pairs_.size(); ++pair) push_candidate(pair);
    }
    std::pop_heap(heap_.begin(), heap_.end());
    const Candidate best = heap_.back();
    heap_.pop_back();
    if (pairs_[best.pair].count == best.count) return best.pair;
    push_candidate(best.pair);
  }
}

// Returns false if the joined text is too long or is a token already.
bool MergeLearner::add_token(u32 left, u32 right) {
  const u32 length = lengths_[left] + lengths_[right];
  if (length > longest_) return false;
  std::string text(tokens_[left]);
  text += tokens_[right];
  const size_t size = text.size();
  // Padding, because hashing reads past the end.
  text.append(16, '\0');
  if (index_.find(tokens_, {text.data(), size}) != kNoId) return false;
  tokens_.push({text.data(), size});
  index_.insert(tokens_, static_cast<u32>(lengths_.size()));
  lengths_.push_back(length);
  return true;
}

// Drops the stale entries of a pair's list. The loop has no branch, so the CPU can wait for
// several memory reads at once.
std::span<const u32> MergeLearner::live_places(u32 pair) {
  u32* const first = &places_[pairs_[pair].first];
  u32* last = first;
  const Cell* const cells = cells_.data();
  for (const u32 place : std::span(first, pairs_[pair].size)) {
    prefetch(cells + place - 2);
    prefetch(cells + place + 4);
    *last = place;
    last += size_t{cells[place].pair == pair};
  }
  return {first, last};
}

// Applies one merge wherever its pair occurs, so "x left right y" becomes "x merged y". The counts
// of the pairs x+left and right+y fall, and the new pairs x+merged and merged+y are counted. The
// new pairs' lists of places are filled at the end, when the size of each list is known.
void MergeLearner::merge(u32 pair, u32 merged) {
  constexpr size_t kAhead = 12;
  const size_t first_new = pairs_.size();
  const std::span<const u32> places = live_places(pair);
  Cell* const cells = cells_.data();
  // A cell that starts no pair subtracts from pair 0, whose count is never read.
  const auto forget = [&](Cell& cell) { pairs_[std::exchange(cell.pair, 0)].count -= cell.weight; };
  Entry* const entries = touched_.room(places.size() * 2);
  Entry* entry = entries;
  const auto note = [&](u32 place, u32 known) {
    tally(place, known);
    *entry++ = {place, known};
  };
  for (size_t index = 0; index < places.size(); ++index) {
    if (index + kAhead < places.size()) prefetch(cells + places[index + kAhead]);
    const u32 place = places[index];
    Cell& cell = cells[place];
    // In a run such as "aaa", the previous occurrence may have consumed this token.
    if (cell.pair != pair) continue;
    Cell& gone = cells[place + cell.width];
    forget(gone);
    cell.pair = 0;
    cell.symbol = merged;
    cell.width += gone.width;
    if (Cell& before = cells[place - cell.back]; before.symbol != kBoundary) {
      forget(before);
      // A pair index below `first_new` is left over from an earlier merge.
      u32& known = pair_before_[before.symbol];
      if (known < first_new) known = new_pair(before.symbol, merged);
      note(place - cell.back, known);
    }
    if (Cell& after = cells[place + cell.width]; after.symbol != kBoundary) {
      after.back = cell.width;
      u32& known = pair_after_[after.symbol];
      if (known < first_new) known = new_pair(merged, after.symbol);
      note(place, known);
    }
  }
  make_lists(first_new);
  for (const auto [place, known] : std::span(entries, entry)) add_to_list(place, known);
}

std::vector<MergeLearner::Merge> MergeLearner::learn(size_t count) {
  std::vector<Merge> merges;
  while (merges.size() < count && lengths_.size() < pair_before_.size()) {
    const u32 pair = take_best();
    if (pair == 0) break;
    const Pair best = pairs_[pair];
    constexpr u32 kLongList = 1000;
    if (best.size > kLongList) checkpoint();
    prefetch(&places_[best.first]);
    if (!heap_.empty()) prefetch(&pairs_[heap_.front().pair]);
    const auto merged = static_cast<u32>(lengths_.size());
    if (add_token(best.left, best.right)) {
      merges.push_back({best.left, best.right, merged});
      merge(pair, merged);
    } else {
      for (const u32 place : live_places(pair)) cells_[place].pair = 0;
    }
    pairs_[pair].count = 0;
  }
  return merges;
}

}  // namespace piecemill
