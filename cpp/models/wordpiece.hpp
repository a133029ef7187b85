// WordPiece, which takes the longest piece at each step, and WordLevel, which takes whole words.
#pragma once

#include "base/trie.hpp"
#include "models/model.hpp"

namespace piecemill {

// A model whose exact path is fast enough that `encode_many` just calls it for each word.
class GreedyModel : public Model {
 public:
  GreedyModel() = default;
  using Model::Model;
  void encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                   Found* found) const final;
};

class WordPiece final : public GreedyModel {
 public:
  WordPiece() = default;
  void transfer(Archive& archive);
  WordPiece(Vocab vocab, u32 unk, std::string_view prefix, size_t longest_word,
            std::string_view word_prefix);
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;

 private:
  static constexpr u32 kSpecial = 1U << kIdBits;
  Trie::Match longest_allowed(u32 base, std::span<const u32> labels,
                              const AllowedSpecials& allowed) const;

  size_t longest_word_ = 0;
  Alphabet alphabet_;
  // The labels of a prefix that is put before every word, for vocabularies that mark word starts.
  std::vector<u32> word_prefix_;
  // Values are ids plus one, with the kSpecial flag. Continuation pieces ("##ing") are also stored
  // without their prefix, in a subtree whose base is `continuations_`.
  Trie trie_;
  u32 continuations_ = 0;
};

class WordLevel final : public GreedyModel {
 public:
  WordLevel() = default;
  void transfer(Archive& archive);
  WordLevel(Vocab vocab, u32 unk);
  bool encode_exact(const ExactWord& job, ModelScratch& scratch) const override;

 private:
  StringIndex index_;
};

}  // namespace piecemill
