// Subword regularization: Unigram sampling, BPE dropout, and Unigram's n best segmentations.
#pragma once

#include "models/bpe.hpp"
#include "models/unigram.hpp"

namespace piecemill {

// The SplitMix64 generator. `piecemill.reference.sampling` has the same one, so that a seed gives
// the same result in both engines.
class Random {
 public:
  explicit Random(u64 seed) : state_(mix(seed)) {}
  // Returns the number at any index of the sequence, in [0, 1), without advancing.
  double at(u64 index) const {
    return static_cast<double>(mix(state_ + (index * kGolden)) >> 11) * 0x1p-53;
  }
  double next() { return at(draws_++); }
  // Returns a generator with a new sequence on each call.
  Random fork() { return Random(state_ + (++draws_ * kGolden)); }

 private:
  static u64 mix(u64 bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  u64 state_;
  u64 draws_ = 0;
};

// Samples a segmentation, with a chance proportional to its probability to the power `alpha`.
void sample_path(const Unigram& model, const ExactWord& job, double alpha, const Random& rng,
                 ModelScratch& scratch);

// A table of every merge. The model's own table omits the merges that plain BPE never makes, but
// dropout can make any of them.
class AllMerges {
 public:
  // As in the Bpe constructor: with scores, any two symbols whose joined text is a token can merge.
  AllMerges(const Bpe& model, std::span<const Bpe::Merge> merges, std::vector<double> scores);

  const MergeTable& table() const { return table_; }
  bool by_scores() const { return !scores_.empty(); }
  // Lower is better. With scores, a merge's rank is just its token's id.
  double priority(u32 rank) const { return scores_.empty() ? rank : -scores_[rank]; }

 private:
  MergeTable table_;
  std::vector<double> scores_;
};

// BPE dropout (Provilkov et al., 2020). Possible merges are tried best first, and each is skipped
// with probability `dropout`. With scores, as in SentencePiece, a skipped merge is gone for good.
// With a merge list, as in `tokenizers`, skipped merges return to the queue as soon as any other
// candidate is not skipped, even one that an earlier merge has made impossible.
class MergeDropper {
 public:
  void sample(const Bpe& model, const AllMerges& all, const ExactWord& job, double dropout,
              Random& rng, ModelScratch& scratch);

 private:
  struct Candidate {
    double priority;
    u32 place, rank;
    bool operator<(const Candidate& other) const {
      return priority != other.priority ? priority > other.priority : place > other.place;
    }
  };
  struct Symbol {
    u32 id, previous, next, rank;
  };

  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_, skipped_;
};

// Finds the n best paths through a text, by keeping the n best paths to each position.
class BestPaths {
 public:
  BestPaths(const Unigram& model, const AllowedSpecials& allowed, size_t n)
      : model_(model), allowed_(allowed), n_(n) {}

  void add_token(u32 id) { parts_.push_back({id, 0, 0}); }
  void add_word(Word word, ModelScratch& scratch);

  size_t size() const { return paths_.back().size(); }
  // Appends the ids of one path. Rank 0 is the best.
  void emit(size_t rank, ModelScratch& scratch, Buffer<u32>& ids) const;

 private:
  struct Path {
    double score;
    // The bits of the path's last edge, and the rank of the path that it extends.
    u64 edge;
    size_t before;
  };
  // Either an added token's id, or kNoId with a word's index and its number of characters.
  struct Part {
    u32 id;
    size_t word, characters;
  };

  const Unigram& model_;
  const AllowedSpecials& allowed_;
  size_t n_;
  Strings words_;
  std::vector<Part> parts_;
  // The paths to each position, best first. Positions count through all the words back to back.
  std::vector<std::vector<Path>> paths_{{Path{0, 0, 0}}};
};

}  // namespace piecemill
