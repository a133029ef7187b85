// The interface of a model (BPE, Unigram, WordPiece or WordLevel), which turns a pre-tokenized word
// into ids. `TextEncoder` calls it for the words that miss the word cache.
//
// A word is "cacheable" if its ids are the same in every call and every context. It is not if they
// depend on the call's allowed special tokens, or on the rounding of Unigram's running score.
//
// A model has two paths. The fast path, `encode_many`, encodes many words at once, and may give up
// on any of them by marking it as not cacheable. The exact path, `encode_exact`, then encodes those
// words one at a time and handles every special case.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "models/vocab.hpp"

namespace piecemill {

// A word is never empty. It lies inside a Buffer, so the bytes just around it can be read.
using Word = std::string_view;

// The model's result for one word: the range of its ids in a buffer, and whether they are
// cacheable.
struct Found {
  u32 start;
  u32 count;
  bool cacheable;
};

// One thread's working memory for any model.
struct ModelScratch {
  // For Unigram and WordPiece: the characters being encoded, as trie labels.
  Buffer<u32> labels;

  struct Unigram {
    // Each word's range in `labels`.
    Buffer<Span> places;
    Buffer<u64> lattice_bytes;
    // For each position in a word: the score of the best path to it, in float64 or float32, and the
    // bits of that path's last Edge.
    Buffer<double> path_scores;
    Buffer<float> narrow_path_scores;
    Buffer<u64> last_edges;
    // For sampling: the total weight of all paths to each position, relative to `path_scores`.
    Buffer<double> path_weights;
  } unigram;

  struct Bpe {
    // The initial symbols of all words back to back, where each word ends, and the rank of each
    // adjacent pair.
    Buffer<u32> symbols, word_ends, pair_ranks;
    // The words in which nothing can merge.
    struct Unmerged {
      size_t index;
      Found found;
    };
    Buffer<Unmerged> unmerged;
    Buffer<SymbolRun> runs;
    Buffer<SymbolRun*> narrow_runs, other_runs;
    // For the exact path: each initial symbol's width in bytes, the ids after merging, the index of
    // each such id's first symbol, and the widths of the final ids.
    Buffer<u32> symbol_widths, merged_ids, merged_starts, final_widths;
    // For `Merger::merge_window`, at each position: the symbol, the indices of its neighbours, and
    // the rank of merging it with the next.
    Buffer<u32> held, next, previous, ranks;
    Buffer<u64> tournament;
  } bpe;
};

// The inputs and outputs for encoding one word on the exact path.
struct ExactWord {
  Word word;
  const AllowedSpecials& allowed;
  Buffer<u32>& ids;
  // If not null, receives each id's byte range in the word.
  Buffer<Span>* spans;
  // The "carry" is Unigram's running score: the sum of the scores of the tokens before this word.
  // Its size affects how later additions round. The model updates it to include the word.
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

  // The fast path. Appends ids to `ids`, and sets one entry of `found` for each word. The ids of a
  // word that is not marked as cacheable must not be used.
  virtual void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                           Found* found) const = 0;

  // The exact path. Its ids are always right, and it returns whether they are also cacheable.
  virtual bool encode_exact(const ExactWord& job, ModelScratch& scratch) const = 0;

  // Whether the running score continues from word to word, so that rounding depends on all the text
  // before a word. SentencePiece's Unigram, for example, runs one Viterbi over the whole text.
  virtual bool carries() const { return false; }

  // Whether words are cut further at punctuation before they reach the model. A "part" that does
  // not start with a space then belongs to the word before it, and continues its running score.
  virtual bool takes_parts() const { return false; }

  // Adds the scores of cacheable words' ids to the running score. `longest_word` bounds those
  // words' sizes in bytes. Returns false, with `carry` unchanged, if they need the exact path.
  virtual bool carry_over(std::span<const u32> /*ids*/, size_t /*longest_word*/,
                          double& /*carry*/) const {
    return true;
  }

  // Whether `carry_over` is certain to succeed for this many ids. If so, the caller can defer it
  // until some word needs the running score.
  virtual bool can_defer(size_t /*ids*/, double /*carry*/) const { return true; }

  // Whether the ids stay the same if words are cut further, at places that no token spans.
  virtual bool allows_extra_cuts() const { return false; }
  // `start` is the start of a word whose rest is unknown. Returns the size of a prefix whose own
  // ids are the word's first ids, however the word goes on. That may be 0.
  virtual size_t settled_size(Word /*start*/, ModelScratch& /*scratch*/) const { return 0; }
  // Returns false only for a token that the model can never produce.
  virtual bool can_reach(size_t /*id*/) const { return true; }
  // Whether every character that has no token becomes byte tokens, whatever its neighbours are.
  virtual bool has_byte_fallback() const { return false; }
  // Whether the string reported for an unknown token is the text it covers, rather than its name.
  virtual bool shows_unknown_text() const { return false; }

  const Vocab& vocab() const { return vocab_; }
  u32 unk() const { return unk_; }
  // For each id, a lower bound on the bytes of text that it covers. So if the lengths of a word's
  // ids add up to the word's size, they are exact, and offsets can be computed from them.
  const u16* lengths() const { return lengths_.data(); }

 protected:
  // How many positions `settled_size` tries.
  static constexpr size_t kSettlingTries = 64;

  Model() = default;
  // Stores or opens this base class's fields. Only BPE may have a byte-level vocabulary.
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
