// The Unigram model, which finds the sequence of pieces with the highest total score.
//
// The exact path (unigram.cpp) adds up scores just as SentencePiece or `tokenizers` does, with the
// same floating-point rounding. The fast path (unigram_rounded.cpp) adds up small integers for many
// words at once, and accepts a word only if its best path wins by more than any rounding could
// change. Any other word is a "near-tie". unigram_carry.cpp handles the running score, which a
// near-tie needs when the sum continues from word to word.
#pragma once

#include "base/interrupt.hpp"
#include "models/model.hpp"
#include "tables/piece_trie.hpp"

namespace piecemill {

class Unigram final : public Model {
 public:
  // We often give the model smaller words than SentencePiece or `tokenizers` would. This says how
  // far back their running score starts: at our word, at the space before it, or at the text's
  // start.
  enum class Reach : u8 { kNowhere, kToSpace, kWholeText };

  struct Options {
    double unk_score;
    bool byte_fallback;
    bool float32_sums;
    Reach reach;
  };

  // An edge of the lattice: a piece and its length in characters. Its value is 0 for an unknown
  // character, and otherwise the id plus one. kSpecial flags a special token or the unknown token.
  struct Edge {
    static constexpr u32 kSpecial = 1U << kIdBits;
    u64 bits;
    static Edge make(u32 length, u32 value) { return {value | (u64{length} << 32)}; }
    u32 value() const { return static_cast<u32>(bits); }
    u32 score_index() const { return value() & kNoId; }
    u32 length() const { return static_cast<u32>(bits >> 32); }
  };

  Unigram() = default;
  Unigram(Vocab vocab, u32 unk, std::span<const double> scores, Options options);
  void transfer(Archive& archive);

  void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                   Found* found) const override;
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;
  bool can_defer(size_t ids, double carry) const override;
  bool carries() const override {
    return options_.reach == Reach::kWholeText || options_.float32_sums;
  }
  bool takes_parts() const override { return options_.reach == Reach::kToSpace; }
  bool carry_over(std::span<const u32> ids, size_t longest_word, double& carry) const override;
  bool allows_extra_cuts() const override { return true; }
  size_t settled_size(Word start, ModelScratch& scratch) const override;

  bool shows_unknown_text() const override { return true; }

  double score(Edge edge) const { return scores_[edge.score_index()]; }

  // Puts a word's labels in `scratch.labels`, and returns how many there are.
  size_t write_labels(Word word, ModelScratch& scratch) const;

  // Calls visit(start, edge) for each piece that occurs in the word in `scratch.labels`, ordered by
  // start and then by length. Returns false if one was flagged kSpecial, because the result may
  // then depend on `allowed` and is not cacheable.
  template <class Visit>
  bool for_edges(size_t size, const AllowedSpecials& allowed, const ModelScratch& scratch,
                 const Visit& visit) const {
    constexpr size_t kCheckpointLabels = 4096;
    const u32* const labels = scratch.labels.data();
    bool cacheable = true;
    const auto is_allowed = [&](u32 value) {
      if (value < Edge::kSpecial) [[likely]] {
        return true;
      }
      cacheable = false;
      return !forbidden((value & kNoId) - 1, allowed);
    };
    // In a run of one character, such as "-----", each start has the same pieces as the one before,
    // as long as the trie walk stays inside the run. So those edges are reused. If the run ends the
    // word, they are reused to its end, without the pieces that no longer fit.
    Edge edges[Lattice::kLongestPiece];
    size_t count = 0;
    for (size_t start = 0, run_end = 0, repeats_to = 0; start < size; ++start) {
      if (start % kCheckpointLabels == kCheckpointLabels - 1) checkpoint();
      if (start < repeats_to) {
        while (start + edges[count - 1].length() > size) --count;
        visit(start, Edge::make(1, edges[0].value()));
        for (const Edge edge : std::span(edges + 1, count - 1)) visit(start, edge);
        continue;
      }
      count = 0;
      const auto take = [&](Edge edge) { visit(start, edges[count++ % std::size(edges)] = edge); };
      const u32 single = trie_.single(labels[start]);
      take(Edge::make(1, is_allowed(single) ? single : 0));
      const size_t read = trie_.walk(labels + start, [&](u32 length, u32 value) {
        if (is_allowed(value)) take(Edge::make(length, value));
      });
      while (run_end < size && (run_end <= start || labels[run_end] == labels[start])) ++run_end;
      if (count > std::size(edges)) continue;
      if (start + read < run_end) repeats_to = run_end - read + 1;
      if (run_end == size) repeats_to = size;
    }
    return cacheable;
  }

  // Emits the ids of the path that `last_edges` holds for the word in `scratch.labels`. Returns
  // false if they are not cacheable, because text treated as unknown matched a kSpecial piece.
  bool emit_path(const ExactWord& job, size_t characters, ModelScratch& scratch) const;

 private:
  class RoundedSearch;

  // When a float32 sum passes this magnitude, SentencePiece subtracts it from all pending sums. We
  // call that a rebase.
  static constexpr double kRebaseAt = 100000;
  // With scores below this magnitude, no sum overflows a float32.
  static constexpr double kScoreLimit = 1e26;

  // Runs Viterbi from the running score `carry`. Returns the same as `for_edges`.
  template <class Sum>
  bool find_best_path(const ExactWord& job, size_t size, Sum carry, const Sum* scores,
                      Buffer<Sum>& sums, ModelScratch& scratch) const;
  std::vector<i32> round_scores();
  bool emit_unknown(const ExactWord& job, const u32* labels, size_t size, Span bytes) const;

  Options options_{};
  Alphabet alphabet_;
  PieceTrie trie_;
  // Indexed by id plus one. Index 0 is the score of an unknown character.
  Table<double> scores_;
  // The same scores as float32, if `float32_sums` is set.
  Table<float> narrow_scores_;
  size_t longest_piece_ = 1;
  double largest_score_ = 0;
  // The margin by which the fast path's best path must win, per character, in its integer units.
  i64 margin_per_character_ = 0;
  // Whether a run of unknown characters is always just the unknown id.
  bool plain_unknowns_ = false;
};

}  // namespace piecemill
