#include "models/sampling.hpp"

#include <cmath>
#include <limits>

#include "base/interrupt.hpp"

namespace piecemill {
namespace {

using Edge = Unigram::Edge;

}  // namespace

// Each position keeps one of the edges that end there, chosen at random in proportion to the total
// weight of the paths that use it. Following the kept edges back from the end gives an exact
// sample.
void sample_path(const Unigram& model, const ExactWord& job, double alpha, const Random& rng,
                 ModelScratch& scratch) {
  const size_t size = model.write_labels(job.word, scratch);
  // The total weight of the paths to a position is sums × exp(peaks). This form needs fewer
  // logarithms than log-sum-exp.
  double* const peaks = scratch.unigram.path_scores.resize(size + 1);
  double* const sums = scratch.unigram.path_weights.resize(size + 1);
  u64* const back = scratch.unigram.last_edges.resize(size + 1);
  std::fill_n(sums, size + 1, 0);
  peaks[0] = 0;
  model.for_edges(size, job.allowed, scratch, [&](size_t start, Edge edge) {
    if (sums[start] > 1) peaks[start] += std::log(std::exchange(sums[start], 1));
    const size_t end = start + edge.length();
    const double score = peaks[start] + (alpha * model.score(edge));
    if (sums[end] == 0) {
      peaks[end] = score;
      sums[end] = 1;
      back[end] = edge.bits;
      return;
    }
    const double ratio = std::exp(-std::abs(score - peaks[end]));
    const bool higher = score > peaks[end];
    const double weight = higher ? 1 : ratio;
    sums[end] = (sums[end] * (higher ? ratio : 1)) + weight;
    peaks[end] = std::max(peaks[end], score);
    const double draw = rng.at((u64{edge.length()} << 32) | start);
    back[end] = choose(draw * sums[end] < weight, edge.bits, back[end]);
  });
  model.emit_path(job, size, scratch);
}

AllMerges::AllMerges(const Bpe& model, std::span<const Bpe::Merge> merges,
                     std::vector<double> scores)
    : scores_(std::move(scores)) {
  const Vocab& vocab = model.vocab();
  // The merges come from the spec. In a damaged compiled file the spec may not match the model's
  // tables, so the ids must be checked.
  const auto foreign = [&](Bpe::Merge merge) {
    return std::max({merge.left, merge.right, merge.merged}) >= vocab.size();
  };
  if (scores_.size() > vocab.size() || std::ranges::any_of(merges, foreign)) {
    throw std::invalid_argument("a merge has an id that is not in the vocabulary");
  }
  StringIndex index(scores_.size());
  std::vector<u32> ids;
  for (u32 id = 0; id < scores_.size(); ++id) {
    if (vocab.kinds[id] != Kind::kNormal && vocab.kinds[id] != Kind::kUnused) continue;
    index.insert(vocab.tokens, id);
    ids.push_back(id);
  }
  const auto symbol_of = [&](Word text) {
    const u32 lone = model.lone_symbol(text);
    return lone != kNoId ? lone : index.find(vocab.tokens, text);
  };
  std::vector<Bpe::Merge> implied;
  for (const u32 id : ids) {
    const Word token = vocab.tokens[id];
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (!vocab.spelling.bytes && utf8::is_continuation(bytes_of(token)[cut])) continue;
      const u32 left = symbol_of(token.substr(0, cut));
      const u32 right = symbol_of(token.substr(cut));
      if (left != kNoId && right != kNoId) implied.push_back({left, right, id});
    }
  }
  table_ = MergeTable(merges.size() + implied.size(), merges.size() + scores_.size());
  for (u32 rank = 0; rank < merges.size(); ++rank) {
    table_.insert(merges[rank].left, merges[rank].right, rank, merges[rank].merged);
  }
  for (const auto [left, right, id] : implied) table_.insert(left, right, id, id);
  table_.finish();
}

void MergeDropper::sample(const Bpe& model, const AllMerges& all, const ExactWord& job,
                          double dropout, Random& rng, ModelScratch& scratch) {
  constexpr u32 kNoRank = MergeTable::kNoRank;
  const MergeTable& merges = all.table();
  const Vocab& vocab = model.vocab();
  const auto push = [&](Candidate candidate) {
    heap_.push_back(candidate);
    std::push_heap(heap_.begin(), heap_.end());
  };
  const auto candidate = [&](u32 place) {
    Symbol& symbol = symbols_[place];
    const u32 rank = symbol.rank = merges.rank(symbol.id, symbols_[symbol.next].id);
    if (rank == kNoRank) return;
    // Never form a token that the text may not produce, so that none has to be split again.
    const u32 id = merges.result(rank);
    if (vocab.kinds[id] == Kind::kUnused || (vocab.is_special(id) && !job.allowed.allows(id)))
      return;
    push({all.priority(rank), place, rank});
  };
  const auto merging = [&](std::span<const u32> first, Buffer<u32>& ids) {
    const auto size = static_cast<u32>(first.size());
    symbols_.clear();
    skipped_.clear();
    for (u32 at = 0; at <= size; ++at) {
      symbols_.push_back({at < size ? first[at] : kNoId, at - 1, at + 1, kNoRank});
    }
    for (u32 place = 0; place < size; ++place) candidate(place);
    for (size_t turn = 1; !heap_.empty(); ++turn) {
      if (turn % 4096 == 0) checkpoint();
      std::pop_heap(heap_.begin(), heap_.end());
      const Candidate best = heap_.back();
      heap_.pop_back();
      Symbol& symbol = symbols_[best.place];
      const bool possible = symbol.rank == best.rank;
      if (all.by_scores() && !possible) continue;
      if (rng.next() < dropout) {
        if (!all.by_scores()) skipped_.push_back(best);
        continue;
      }
      for (; !skipped_.empty(); skipped_.pop_back()) push(skipped_.back());
      if (!possible) continue;
      symbols_[symbol.next].rank = kNoRank;
      symbol.id = merges.result(best.rank);
      symbol.next = symbols_[symbol.next].next;
      symbols_[symbol.next].previous = best.place;
      candidate(best.place);
      if (best.place > 0) candidate(symbol.previous);
    }
    scratch.bpe.merged_starts.clear();
    for (u32 place = 0; place < size; place = symbols_[place].next) {
      ids.push(symbols_[place].id);
      scratch.bpe.merged_starts.push(place);
    }
  };
  model.encode_merging(job, scratch, merging);
}

void BestPaths::add_word(Word word, ModelScratch& scratch) {
  const size_t size = model_.write_labels(word, scratch);
  parts_.push_back({kNoId, words_.size(), size});
  words_.push(word);
  const size_t base = paths_.size() - 1;
  paths_.resize(base + size + 1);
  std::vector<Path> merged;
  model_.for_edges(size, allowed_, scratch, [&](size_t start, Edge edge) {
    const std::vector<Path>& from = paths_[base + start];
    std::vector<Path>& held = paths_[base + start + edge.length()];
    const size_t count = std::min(n_, held.size() + from.size());
    if (count > 256) checkpoint();
    merged.clear();
    for (size_t old = 0, rank = 0; merged.size() < count;) {
      const double score = rank < from.size() ? from[rank].score + model_.score(edge)
                                              : -std::numeric_limits<double>::infinity();
      const bool stays = old < held.size() && held[old].score >= score;
      merged.push_back(stays ? held[old++] : Path{score, edge.bits, rank++});
    }
    held = merged;
  });
}

void BestPaths::emit(size_t rank, ModelScratch& scratch, Buffer<u32>& ids) const {
  std::vector<u64> back(paths_.size());
  for (size_t at = paths_.size() - 1; at > 0; at -= Edge{back[at]}.length()) {
    back[at] = paths_[at][rank].edge;
    rank = paths_[at][rank].before;
  }
  const u64* edges = back.data();
  for (const auto [id, word, characters] : parts_) {
    if (id != kNoId) {
      ids.push(id);
      continue;
    }
    double carry = 0;
    model_.write_labels(words_[word], scratch);
    std::copy_n(edges, characters + 1, scratch.unigram.last_edges.resize(characters + 1));
    model_.emit_path({words_[word], allowed_, ids, nullptr, carry}, characters, scratch);
    edges += characters;
  }
}

}  // namespace piecemill
