// What cuts one word into ids.
//
// A model has two paths. `encode_many` is the tuned one, for the words that miss the cache; it
// may leave any word uncacheable. `encode_exact` then takes those one at a time, with every rule.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "models/vocab.hpp"

namespace piecemill {

// Not empty, and inside a Buffer, so the bytes round it can be read.
using Word = std::string_view;

// Where a word's ids lie in a buffer.
struct Found {
  u32 start;
  u32 count;
  bool cacheable;
};

// One thread's working memory for any model.
struct ModelScratch {
  // Unigram and WordPiece: the characters, as the trie numbers them.
  Buffer<u32> labels;

  struct Unigram {
    // Where each word's labels lie.
    Buffer<Span> places;
    Buffer<u64> lattice_bytes;
    // By place in a word: the score of the best way there, and the bits of its last Edge.
    Buffer<double> way_scores;
    Buffer<float> narrow_way_scores;
    Buffer<u64> last_edges;
    // For sampling, by place: the weight of all ways there, relative to `way_scores`.
    Buffer<double> way_weights;
    // Near-ties by their text and the kind of float32 sum before them, and one such key.
    std::unique_ptr<WordCache> near_ties;
    Buffer<u8> near_tie_key;
  } unigram;

  struct Bpe {
    // Words' first symbols end to end, where each word ends, and each adjacent pair's rank.
    Buffer<u32> symbols, word_ends, pair_ranks;
    // The words in which nothing can merge.
    struct Unmerged {
      size_t index;
      Found found;
    };
    Buffer<Unmerged> unmerged;
    Buffer<SymbolRun> runs;
    Buffer<SymbolRun*> narrow_runs, other_runs;
    // The exact path: each first symbol's width, the merged ids, the index of each one's first
    // symbol, and the widths of the final ids.
    Buffer<u32> symbol_widths, merged_ids, merged_starts, final_widths;
    // One window of a long word, by place: its symbol, its neighbours, and its pair's rank.
    Buffer<u32> held, next, previous, ranks;
    Buffer<u64> tournament;
  } bpe;
};

// One word on the exact path.
struct ExactWord {
  Word word;
  const AllowedSpecials& allowed;
  Buffer<u32>& ids;
  // If not null, gets each id's bytes in the word.
  Buffer<Span>* spans;
  // The score of the text before the word, for models whose sums run on. It is updated.
  double& carry;

  void emit(u32 id, size_t start, size_t end) const {
    ids.push(id);
    if (spans != nullptr) spans->push({static_cast<u32>(start), static_cast<u32>(end)});
  }
};

class Model {
 public:
  Model(Vocab vocab, u32 unk)
      : vocab_(std::move(vocab)), unk_(unk), lengths_(std::vector<u16>(vocab_.size())) {
    for (size_t id = 0; id < vocab_.size(); ++id) {
      lengths_[id] = static_cast<u16>(id == unk ? 0 : vocab_.tokens[id].size());
    }
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  // Appends to `ids`. A cacheable word's ids hold in any call and any context.
  virtual void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                           Found* found) const = 0;

  // Returns whether the ids are cacheable: the same in any call and any context.
  virtual bool encode_exact(const ExactWord& job, ModelScratch& scratch) const = 0;

  // As `encode_exact` with no spans, for a near-tie in a text whose sums run on.
  virtual void encode_in_turn(const ExactWord& job, ModelScratch& scratch) const {
    encode_exact(job, scratch);
  }

  // Whether words were cut out of a text that is summed in one go, so that rounding depends on all
  // that came before.
  virtual bool carries() const { return false; }

  // Whether a word that opens with no space may be a part of the one before, and go on with its
  // sum.
  virtual bool takes_parts() const { return false; }

  // Adds cacheable ids to the carry, or returns false if words of up to `reach` bytes among them
  // must take the exact path.
  virtual bool carry_over(std::span<const u32> /*ids*/, size_t /*reach*/, double& /*carry*/) const {
    return true;
  }

  // Whether `carry_over` is sure to take this many ids, so that it can wait until a word needs it.
  virtual bool can_defer(size_t /*ids*/, double /*carry*/) const { return true; }

  // Whether words may be cut further wherever no token spans the cut.
  virtual bool allows_extra_cuts() const { return false; }
  // False only for a token that no text can give.
  virtual bool can_reach(size_t /*id*/) const { return true; }
  // Whether a character that no token has becomes its bytes, whatever its neighbours are.
  virtual bool spells_unknowns() const { return false; }
  // Whether an unknown token shows the text that it stands for.
  virtual bool shows_unknown_text() const { return false; }

  const Vocab& vocab() const { return vocab_; }
  u32 unk() const { return unk_; }
  // Never more than the bytes that each id covers, so lengths that sum to a word's are exact.
  const u16* lengths() const { return lengths_.data(); }

 protected:
  Model() = default;
  // Only BPE can take a vocabulary of bytes.
  void transfer_vocab(Archive& archive, bool may_be_bytes = false);

  u32 needed_unk() const {
    if (unk_ != kNoId) return unk_;
    throw std::invalid_argument(
        "the text has something that the vocabulary lacks, and the model has no unknown token");
  }
  bool forbidden(u32 id, const AllowedSpecials& allowed) const {
    return vocab_.is_special(id) && !allowed.allows(id);
  }
  void set_length(size_t id, size_t length) { lengths_[id] = static_cast<u16>(length); }

 private:
  Vocab vocab_;
  u32 unk_ = kNoId;
  Table<u16> lengths_;
};

void transfer(Archive& archive, std::shared_ptr<const Model>& model);

}  // namespace piecemill
