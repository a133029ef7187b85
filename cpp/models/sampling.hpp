// Other ways to cut a word than the best: drawn at random, or the n best.
#pragma once

#include "models/bpe.hpp"
#include "models/unigram.hpp"

namespace piecemill {

// SplitMix64, which `piecemill.reference.sampling` repeats so that a seed means the same there.
class Random {
 public:
  explicit Random(u64 seed) : state_(mix(seed)) {}
  // Any one number of the sequence, from 0 up to but not including 1.
  double at(u64 index) const {
    return static_cast<double>(mix(state_ + (index * kGolden)) >> 11) * 0x1p-53;
  }
  double next() { return at(draws_++); }
  // Another sequence each time.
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

// Draws a path with a chance in proportion to its probability to the power `alpha`.
void sample_path(const Unigram& model, const ExactWord& job, double alpha, const Random& rng,
                 ModelScratch& scratch);

// A model's own table has only the merges that BPE can reach, but dropout reaches all of them.
class AllMerges {
 public:
  // As for the model: with scores, every pair that spells a token merges.
  AllMerges(const Bpe& model, std::span<const Bpe::Merge> merges, std::vector<double> scores);

  const MergeTable& table() const { return table_; }
  bool by_scores() const { return !scores_.empty(); }
  // Lower is better. With scores, a merge's rank is just its token's id.
  double priority(u32 rank) const { return scores_.empty() ? rank : -scores_[rank]; }

 private:
  MergeTable table_;
  std::vector<double> scores_;
};

// BPE dropout (Provilkov et al., 2020) as the home libraries have it. Possible merges come up best
// first, and each is passed over with the chance `dropout`. By scores, as in SentencePiece, it is
// then gone. By a list, as in `tokenizers`, it comes back once another is not passed over, even
// one that an earlier merge has made impossible.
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
  std::vector<Candidate> heap_, passed_;
};

// The n best paths through a text, by keeping the n best ways to reach each place.
class BestPaths {
 public:
  BestPaths(const Unigram& model, const AllowedSpecials& allowed, size_t n)
      : model_(model), allowed_(allowed), n_(n) {}

  void add_token(u32 id) { parts_.push_back({id, 0, 0}); }
  void add_word(Word word, ModelScratch& scratch);

  size_t size() const { return ways_.back().size(); }
  // Appends the ids of one path. Rank 0 is the best.
  void emit(size_t rank, ModelScratch& scratch, Buffer<u32>& ids) const;

 private:
  struct Way {
    double score;
    // The bits of its last edge, and the rank of the way to that edge's start.
    u64 edge;
    size_t before;
  };
  // An added token's id, or kNoId and a word with its number of characters.
  struct Part {
    u32 id;
    size_t word, characters;
  };

  const Unigram& model_;
  const AllowedSpecials& allowed_;
  size_t n_;
  Strings words_;
  std::vector<Part> parts_;
  // By place in the words laid end to end, best first.
  std::vector<std::vector<Way>> ways_{{Way{0, 0, 0}}};
};

}  // namespace piecemill
