// Unigram: the sequence of pieces with the highest total score.
//
// The exact path (unigram.cpp) sums as the home library does, rounding and all. The tuned path
// (unigram_rounded.cpp) sums small integers for many words at once, and settles a word only if its
// best path wins by more than any rounding could undo. unigram_carry.cpp has the sums that run on
// through a whole text.
#pragma once

#include "base/interrupt.hpp"
#include "models/model.hpp"
#include "tables/piece_trie.hpp"

namespace piecemill {

class Unigram final : public Model {
 public:
  // How far beyond the words that the model is given the home library's sums run.
  enum class Reach : u8 { kNowhere, kToSpace, kWholeText };

  struct Options {
    double unk_score;
    bool byte_fallback;
    bool float32_sums;
    Reach reach;
  };

  // A piece and its length in characters. Its value is 0 for an unknown character, or else its id
  // plus one, with kSpecial.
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
  void encode_in_turn(const ExactWord& job, ModelScratch& scratch) const override;
  bool can_defer(size_t ids, double carry) const override;
  bool carries() const override {
    return options_.reach == Reach::kWholeText || options_.float32_sums;
  }
  bool takes_parts() const override { return options_.reach == Reach::kToSpace; }
  bool carry_over(std::span<const u32> ids, size_t reach, double& carry) const override;
  bool allows_extra_cuts() const override { return true; }

  bool shows_unknown_text() const override { return true; }

  double score(Edge edge) const { return scores_[edge.score_index()]; }

  // Puts a word's labels in `scratch.labels`, and returns how many there are.
  size_t write_labels(Word word, ModelScratch& scratch) const;

  // Calls visit(start, edge) for each piece that the word in `scratch.labels` may be cut into, in
  // order of start and then of length. Returns whether the permit had no say.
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
    // In a run of one character, such as a ruled line, each start has the pieces of the one before,
    // until the labels that the walk read reach past the run. If it ends the word, those that fit.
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

  // Emits the path that `last_edges` holds for the word in `scratch.labels`. Returns whether no id
  // is special.
  bool emit_path(const ExactWord& job, size_t characters, ModelScratch& scratch) const;

 private:
  class RoundedSearch;

  // SentencePiece moves its float32 sums back to zero past this.
  static constexpr double kRebaseAt = 100000;
  // No sum of scores below this overflows a float32.
  static constexpr double kScoreLimit = 1e26;

  // Returns whether the permit had no say.
  bool find_best_path(const ExactWord& job, size_t size, double carry, ModelScratch& scratch) const;
  template <class Sum>
  bool find_best_path(const ExactWord& job, size_t size, Sum carry, const Sum* scores,
                      Buffer<Sum>& sums, ModelScratch& scratch) const;
  std::vector<i32> round_scores();
  bool emit_unknown(const ExactWord& job, const u32* labels, size_t size, Span bytes) const;

  Options options_{};
  Alphabet alphabet_;
  PieceTrie trie_;
  // By id plus one; the first is an unknown character's.
  Table<double> scores_;
  // The same, where sums are float32.
  Table<float> narrow_scores_;
  size_t longest_piece_ = 1;
  double largest_score_ = 0;
  // What the tuned path must win by for each character of a word, in its own units.
  i64 margin_per_character_ = 0;
  // Whether a run of unknown characters is always just the unknown id.
  bool plain_unknowns_ = false;
};

}  // namespace piecemill
