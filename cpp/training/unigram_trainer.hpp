// Trains a Unigram model (Kudo, 2018): fits the pieces' probabilities by expectation maximization,
// and drops the pieces whose loss would lower the likelihood least.
#pragma once

#include <set>
#include <string>

#include "training/seeds.hpp"

namespace piecemill {

class UnigramTrainer {
 public:
  // Starts from the `most_seeds` pieces that cover the most text, less those that are `taken`.
  UnigramTrainer(const Words& words, u32 longest, size_t most_seeds,
                 const std::set<std::u32string>& taken, u32 threads);

  size_t size() const { return lattices_.pieces.size(); }
  // One round of expectation maximization. Pieces that it leaves all but unused are dropped, down
  // to `fewest`.
  void estimate(size_t fewest);
  // Keeps the `count` most useful pieces, among them every single character.
  void prune(size_t count);
  // Each piece with its log probability.
  std::vector<std::pair<std::u32string, double>> pieces() const;

 private:
  struct Edge {
    double weight;
    u32 piece, length;
  };
  struct Worker {
    // Sums are in fixed point, so that they do not depend on which thread takes which word.
    std::vector<u64> sums;
    // By place in a word: the log probability of the rest, over all ways or by the best.
    std::vector<double> ahead;
    std::vector<u32> path;
    Buffer<Edge> edges;
  };

  template <class Visit>
  std::vector<double> sum_over_words(const Visit& visit);
  std::u32string text_of(size_t piece) const;
  void expect(size_t word, Worker& worker) const;
  void best_path(u32 start, u32 size, u32 widest, Worker& worker) const;
  void keep_best(const std::vector<double>& worth, size_t count);

  Lattices lattices_;
  std::vector<Worker> workers_;
  // What a count of one is in fixed point.
  double unit_ = 1;
};

}  // namespace piecemill
