// Trains a Unigram model (Kudo, 2018): fits the pieces' probabilities by expectation maximization,
// and drops the pieces whose loss would lower the likelihood least.
#pragma once

#include <set>
#include <string>

#include "training/seeds.hpp"

namespace piecemill {

class UnigramTrainer {
 public:
  // Starts from the `most_seeds` pieces that cover the most text, except those in `taken`.
  UnigramTrainer(const Words& words, u32 longest, size_t most_seeds,
                 const std::set<std::u32string>& taken, u32 threads);

  size_t size() const { return lattices_.pieces.size(); }
  // Runs one round of expectation maximization. Pieces that are almost unused are then dropped, but
  // at least `fewest` remain.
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
    // For each place in a word, the log probability of the rest of the word: summed over all
    // segmentations in `expect`, and of the best one in `best_path`.
    std::vector<double> ahead;
    std::vector<u32> path;
    Buffer<Edge> edges;
  };

  template <class Visit>
  std::vector<double> sum_over_words(const Visit& visit);
  std::u32string text_of(size_t piece) const;
  void expect(size_t word, Worker& worker) const;
  void best_path(u32 start, u32 size, u32 widest, Worker& worker) const;
  void keep_best(const std::vector<double>& value, size_t count);

  Lattices lattices_;
  std::vector<Worker> workers_;
  // The fixed-point value of a count of one.
  double unit_ = 1;
};

}  // namespace piecemill
