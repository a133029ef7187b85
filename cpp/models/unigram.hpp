// Unigram: the sequence of pieces with the highest total score.
//
// The words of a batch are laid end to end as labels, and the trie is walked from every position
// at once, one character a round. The loads of a round do not depend on each other, so they
// overlap, and no branch depends on the data. Viterbi then reads the pieces that were found.
#pragma once

#include "base/trie.hpp"
#include "models/model.hpp"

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

  // A piece in a window of labels. Its value is 0 for an unknown character, or else its id plus
  // one, with kSpecial.
  struct Edge {
    static constexpr u32 kSpecial = 1U << kIdBits;
    u64 bits;
    static Edge make(u32 start, u32 length, u32 value) {
      return {value | (u64{length} << 22) | (u64{start} << 35)};
    }
    u32 value() const { return static_cast<u32>(bits) & (kSpecial | kNoId); }
    u32 score_index() const { return static_cast<u32>(bits) & kNoId; }
    u32 length() const { return static_cast<u32>(bits >> 22) & 0x1FFF; }
    u32 start() const { return static_cast<u32>(bits >> 35) & 0xFFFF; }
  };
  static constexpr size_t kWindow = 1024;

  Unigram(Vocab vocab, u32 unk, std::span<const double> scores, Options options);

  void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                   Found* found) const override;
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;
  bool carries() const override {
    return options_.reach == Reach::kWholeText || options_.float32_sums;
  }
  bool takes_parts() const override { return options_.reach == Reach::kToSpace; }
  bool carry_over(std::span<const u32> ids, size_t reach, double& carry) const override;
  bool allows_extra_cuts() const override { return true; }

  bool shows_unknown_text() const override { return true; }

  const Alphabet& alphabet() const { return alphabet_; }
  double score(Edge edge) const { return scores_[edge.score_index()]; }

  // The bits of every Edge that starts in the first `size` labels, at most kWindow, in order of
  // start. The labels must run on to a zero.
  std::span<const u64> find_edges(const u32* labels, size_t size, ModelScratch& scratch) const;

  // Emits the path that `scratch.back` holds for the word in `scratch.symbols`: at each
  // character boundary, the bits of the Edge that ends there. Returns whether no id is special.
  bool emit_path(const ExactWord& job, size_t characters, ModelScratch& scratch) const;

 private:
  static constexpr u32 kLinkShift = 35;

  // The trie's first level, by label, with a filter that saves most failing steps to the second.
  struct alignas(32) Root {
    u32 base;
    // The low bits of the character's own Edge.
    u32 edge;
    double score;
    u64 followers[2];

    void add_follower(u32 label) { followers[(label / 64) % 2] |= u64{1} << (label % 64); }
    u64 may_go_on(u32 label) const { return (followers[(label / 64) % 2] >> (label % 64)) & 1; }
  };

  // Finds the pieces of two or more characters that start in the first `size` labels. Those at a
  // start form a list in `scratch.edges`, from the index in `scratch.ranks` to index 0. Each is an
  // Edge with the next one's index in the place of its start.
  void link_pieces(const u32* labels, size_t size, ModelScratch& scratch) const;
  template <bool kMargins>
  void viterbi(size_t size, ModelScratch& scratch) const;
  template <bool kMargins>
  Found trace(Span word, bool from_zero, const ModelScratch& scratch, u32* ids, size_t base) const;
  bool emit_unknown(const ExactWord& job, const u32* labels, size_t size, Span bytes) const;

  Options options_;
  Alphabet alphabet_;
  // Stands between the words of a batch, as a piece that no path can use.
  u32 gap_label_;
  Trie trie_;
  std::vector<Root> roots_;
  // By id plus one; the first is an unknown character's.
  Table<double> scores_;
  // By id, for carrying float32 sums over cached words.
  std::vector<float> narrow_scores_;
  size_t longest_piece_ = 1;
  double largest_score_ = 0;
  // The most that one addition can round by, doubled, at the largest sum that can be carried.
  double rounding_ = 0;
  // Whether a run of unknown characters is always just the unknown id.
  bool plain_unknowns_ = false;
};

}  // namespace piecemill
