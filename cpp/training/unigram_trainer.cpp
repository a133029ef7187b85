// The steps of Unigram training: `estimate` is one round of expectation maximization, and `prune`
// shrinks the vocabulary. A "place" is a character's position. `seeds.hpp` explains how each word's
// lattice of candidate pieces is stored.
#include "training/unigram_trainer.hpp"

#include <cmath>
#include <limits>
#include <numeric>

namespace piecemill {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A piece whose expected count in the corpus is below this is treated as unused.
constexpr double kRare = 0.5;
constexpr size_t kBlock = 1024;

// Uses the recurrence to raise x to at least 6, and then the asymptotic series.
double digamma(double x) {
  double below = 0;
  while (x < 6) below += 1 / x++;
  const double square = 1 / (x * x);
  return std::log(x) - (0.5 / x) - (square * (1.0 / 12 - square * (1.0 / 120 - square / 252))) -
         below;
}

double sum_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// Calls visit(index, worker) for each index below `count`.
template <class Workers, class Visit>
void in_blocks(size_t count, Workers& workers, const Visit& visit) {
  const auto task = [&](size_t block, u32 slot) {
    const size_t end = std::min(count, (block + 1) * kBlock);
    for (size_t index = block * kBlock; index < end; ++index) visit(index, workers[slot]);
  };
  run_tasks((count + kBlock - 1) / kBlock, static_cast<u32>(workers.size()), task);
}

}  // namespace

UnigramTrainer::UnigramTrainer(const Words& words, u32 longest, size_t most_seeds,
                               const std::set<std::u32string>& taken, u32 threads)
    : lattices_(find_seeds(words, longest, threads)), workers_(threads) {
  std::vector<bool> free(size());
  for (size_t piece = 0; piece < size(); ++piece) {
    free[piece] = lattices_.pieces[piece].length == 1 || !taken.contains(text_of(piece));
  }
  lattices_.keep(free);
  u64 characters = 0;
  std::vector<double> covered;
  for (Piece& piece : lattices_.pieces) {
    if (piece.length == 1) characters += static_cast<u64>(piece.score);
    covered.push_back(piece.score *= piece.length);
  }
  // Counts are summed in fixed point. Choose the largest scale at which no sum exceeds 2^62, given
  // that no piece occurs more often than the corpus has characters.
  unit_ = std::ldexp(1, 62 - static_cast<int>(std::bit_width(characters)));
  keep_best(covered, most_seeds);
  double total = 0;
  for (const Piece& piece : lattices_.pieces) total += piece.score;
  for (Piece& piece : lattices_.pieces) piece.score = std::log(piece.score / total);
}

// Keeps every single character, and the longer pieces of highest value, up to `count` in all.
void UnigramTrainer::keep_best(const std::vector<double>& value, size_t count) {
  if (count >= size()) return;
  std::vector<bool> kept(size());
  std::vector<u32> longer;
  for (u32 piece = 0; piece < size(); ++piece) {
    kept[piece] = lattices_.pieces[piece].length == 1;
    if (!kept[piece]) longer.push_back(piece);
  }
  const size_t room = count - std::min(count, size() - longer.size());
  const auto better = [&](u32 one, u32 other) {
    return value[one] != value[other] ? value[one] > value[other] : one < other;
  };
  std::ranges::nth_element(longer, longer.begin() + static_cast<std::ptrdiff_t>(room), better);
  for (const u32 piece : std::span(longer).first(room)) kept[piece] = true;
  lattices_.keep(kept);
}

// Calls visit(word, worker) for each word. Returns each piece's total over all `worker.sums`.
template <class Visit>
std::vector<double> UnigramTrainer::sum_over_words(const Visit& visit) {
  for (Worker& worker : workers_) worker.sums.clear();
  const auto add_word = [&](size_t word, Worker& worker) {
    worker.sums.resize(size());
    // Prefetch for the next word. The longest piece at each place is also the rarest, so it is the
    // least likely to be in the CPU's cache.
    const size_t next = std::min(word + 1, lattices_.counts.size() - 1);
    for (u32 at = lattices_.starts[next]; at + 1 < lattices_.starts[next + 1]; ++at) {
      prefetch(&lattices_.pieces[lattices_.longest[at]]);
      prefetch(&worker.sums[lattices_.longest[at]]);
    }
    visit(word, worker);
  };
  in_blocks(lattices_.counts.size(), workers_, add_word);
  std::vector<double> totals(size());
  for (size_t piece = 0; piece < size(); ++piece) {
    u64 sum = 0;
    for (const Worker& worker : workers_) sum += worker.sums.empty() ? 0 : worker.sums[piece];
    totals[piece] = static_cast<double>(sum) / unit_;
  }
  return totals;
}

// The E step: adds each piece's expected count in the word. A backward pass gives each piece's
// chance of being chosen, given that a segmentation reaches the place where it starts:
//
//   ahead[at] = log of the sum, over the pieces at `at`, of exp(score + ahead[at + length])
//   chance    = exp(score + ahead[at + length] - ahead[at])
//
// A forward pass then distributes the word's count over the lattice by those chances.
void UnigramTrainer::expect(size_t word, Worker& worker) const {
  const u32 start = lattices_.starts[word];
  const u32 size = lattices_.starts[word + 1] - start - 1;
  const Piece* const pieces = lattices_.pieces.data();
  std::vector<double>& ahead = worker.ahead;
  Buffer<Edge>& edges = worker.edges;
  ahead.assign(size + 1, 0);
  edges.clear();
  for (u32 at = size; at-- > 0;) {
    const size_t first = edges.size();
    double most = -kInfinity;
    for (u32 piece = lattices_.longest[start + at]; piece != kNoPiece;) {
      const auto [score, shorter, length] = pieces[piece];
      edges.push({score + ahead[at + length], std::exchange(piece, shorter), length});
      most = std::max(most, edges.back().weight);
    }
    const std::span<Edge> here(edges.data() + first, edges.end());
    double total = 0;
    for (Edge& edge : here) {
      total += edge.weight = edge.weight == most ? 1 : std::exp(edge.weight - most);
    }
    for (Edge& edge : here) edge.weight /= total;
    ahead[at] = total == 1 ? most : most + std::log(total);
  }
  // The forward pass. `flow[at]` is the expected number of the word's occurrences in which a piece
  // starts at `at`. It reuses the memory of `ahead`.
  std::vector<double>& flow = ahead;
  flow.assign(size + 1, 0);
  flow[0] = static_cast<double>(lattices_.counts[word]) * unit_;
  // The edges were stored from the last place to the first, and longest first within a place. So
  // when they are read backwards, an edge of one character means that the next place has begun.
  for (size_t index = edges.size(), next = 0; index-- > 0;) {
    const Edge edge = edges[index];
    next += size_t{edge.length == 1};
    const double taken = flow[next - 1] * edge.weight;
    flow[next - 1 + edge.length] += taken;
    worker.sums[edge.piece] += static_cast<u64>(static_cast<i64>(taken));
  }
}

void UnigramTrainer::estimate(size_t fewest) {
  const auto expected = sum_over_words([&](size_t word, Worker& worker) { expect(word, worker); });
  // Digamma in place of the logarithm is variational Bayes, which penalizes rare pieces.
  const double total = digamma(std::max(sum_of(expected), kRare));
  size_t used = 0;
  for (size_t index = 0; index < size(); ++index) {
    Piece& piece = lattices_.pieces[index];
    piece.score = digamma(std::max(expected[index], kRare)) - total;
    used += size_t{expected[index] >= kRare || piece.length == 1};
  }
  keep_best(expected, std::max(used, fewest));
}

// Viterbi search over pieces of up to `widest` characters. Afterwards `worker.path[at]` is the
// first piece of the best segmentation from `at` to the end.
void UnigramTrainer::best_path(u32 start, u32 size, u32 widest, Worker& worker) const {
  worker.ahead.assign(size + 1, -kInfinity);
  worker.path.resize(size);
  worker.ahead[size] = 0;
  for (u32 at = size; at-- > 0;) {
    for (u32 piece = lattices_.longest[start + at]; piece != kNoPiece;) {
      const auto [score, shorter, length] = lattices_.pieces[piece];
      if (length <= std::min(widest, size - at) &&
          score + worker.ahead[at + length] > worker.ahead[at]) {
        worker.ahead[at] = score + worker.ahead[at + length];
        worker.path[at] = piece;
      }
      piece = shorter;
    }
  }
}

void UnigramTrainer::prune(size_t count) {
  const std::vector<Piece>& pieces = lattices_.pieces;
  const auto count_best = [&](size_t word, Worker& worker) {
    const u32 length = lattices_.starts[word + 1] - lattices_.starts[word] - 1;
    best_path(lattices_.starts[word], length, length, worker);
    for (u32 at = 0; at < length; at += pieces[worker.path[at]].length) {
      worker.sums[worker.path[at]] += lattices_.counts[word] * static_cast<u64>(unit_);
    }
  };
  const std::vector<double> uses = sum_over_words(count_best);
  const double total = sum_of(uses);

  // If a piece were removed, each use would be replaced by the piece's next best segmentation. So
  //
  //   loss = own * (log(own / total) - sum over the parts of log((uses[part] + own) / new total))
  //
  // where `own` is the piece's number of uses, the parts are the pieces of that segmentation, and
  // the new total has own * (parts - 1) more uses.
  std::vector<double> losses(size());
  const auto weigh = [&](size_t index, Worker& worker) {
    const u32 length = pieces[index].length;
    const double own = uses[index];
    if (length == 1 || own == 0) {
      // Unused pieces are dropped first, least likely first. `keep_best` keeps single characters.
      losses[index] = pieces[index].score - total;
      return;
    }
    best_path(lattices_.examples[index], length, length - 1, worker);
    double parts = 0;
    double instead = 0;
    for (u32 at = 0; at < length; at += pieces[worker.path[at]].length) {
      ++parts;
      instead += std::log(uses[worker.path[at]] + own);
    }
    instead -= parts * std::log(total + (own * (parts - 1)));
    losses[index] = own * (std::log(own / total) - instead);
  };
  in_blocks(size(), workers_, weigh);
  keep_best(losses, count);
}

std::u32string UnigramTrainer::text_of(size_t piece) const {
  const u32* const labels = &lattices_.text[lattices_.examples[piece]];
  std::u32string text(labels, labels + lattices_.pieces[piece].length);
  for (char32_t& label : text) --label;
  return text;
}

std::vector<std::pair<std::u32string, double>> UnigramTrainer::pieces() const {
  std::vector<std::pair<std::u32string, double>> result(size());
  for (size_t piece = 0; piece < size(); ++piece) {
    result[piece] = {text_of(piece), lattices_.pieces[piece].score};
  }
  return result;
}

}  // namespace piecemill
