// Stores and opens each model's tables, and validates them: see base/archive.hpp.
//
// The main guarantee is that every id that a model can produce is in its vocabulary.
#include <cmath>

#include "base/archive.hpp"
#include "models/bpe.hpp"
#include "models/unigram.hpp"
#include "models/wordpiece.hpp"
#include "simd/checks.hpp"

namespace piecemill {

void transfer(Archive& archive, std::shared_ptr<const Model>& model) {
  archive.one_of<Unigram, Bpe, WordPiece, WordLevel>(model);
  Archive::require(model != nullptr, "the model");
}

void Vocab::transfer(Archive& archive) {
  archive(tokens, kinds, special, byte_ids, spelling.bytes, spelling.space_marker);
  Archive::require(kinds.size() == size() && special.size() == size() &&
                       utf8::is_character(spelling.space_marker) &&
                       (spelling.bytes || are_texts(tokens.all(), std::as_bytes(tokens.bounds()))),
                   "the vocabulary");
  Archive::require_all(
      byte_ids, [&](u32 id) { return id == kNoId || id < size(); }, "the bytes' ids");
}

void Model::transfer_vocab(Archive& archive, bool may_be_bytes) {
  archive(vocab_, unk_, lengths_);
  Archive::require((unk_ == kNoId || unk_ < vocab_.size()) && lengths_.size() == vocab_.size() &&
                       (may_be_bytes || !vocab_.spelling.bytes),
                   "the vocabulary");
}

void WordLevel::transfer(Archive& archive) {
  transfer_vocab(archive);
  index_.transfer(archive, vocab().size());
  Archive::require(index_.is_made(), "WordLevel");
}

void WordPiece::transfer(Archive& archive) {
  transfer_vocab(archive);
  archive(longest_word_, alphabet_, word_prefix_, continuations_);
  trie_.transfer(archive, alphabet_.size(), vocab().size());
  Archive::require(size_t{continuations_} + alphabet_.size() <= trie_.size(), "WordPiece");
  Archive::require_all(
      word_prefix_, [&](u32 label) { return label < alphabet_.size(); }, "WordPiece");
}

void Unigram::transfer(Archive& archive) {
  transfer_vocab(archive);
  archive(options_.byte_fallback, options_.float32_sums, options_.reach, alphabet_, scores_,
          narrow_scores_, longest_piece_, largest_score_, margin_per_character_, plain_unknowns_);
  const size_t ids = vocab().size();
  trie_.transfer(archive, alphabet_.size(), ids);
  Archive::require(
      scores_.size() == ids + 1 && narrow_scores_.size() == (options_.float32_sums ? ids + 1 : 0),
      "the scores");
  // A rebase of the float32 sums loops over this many positions.
  Archive::require(longest_piece_ < Trie::kDeepest, "the longest piece");
  // Without these checks, the fast path could accept a word that needs the exact path, or produce
  // kNoId for unknown text.
  Archive::require(margin_per_character_ >> 40 == 0, "Unigram's margin");
  Archive::require(!plain_unknowns_ || unk() != kNoId, "the unknown token");
  // If a sum were not finite, Viterbi could leave a position with no path to it.
  const auto is_score = [](double score) { return std::abs(score) < kScoreLimit; };
  Archive::require_all(scores_, is_score, "the scores");
  Archive::require_all(narrow_scores_, is_score, "the scores");
}

void Crossings::transfer(Archive& archive) {
  archive(bits_);
  Archive::require(!known() || bits_.size() == kWords, "the merges");
}

void WholeCharacters::transfer(Archive& archive, size_t ids) {
  archive(conflicts_);
  Archive::require(!conflicts_.empty(), "the whole characters");
  const auto valid = [&](u32 entry) {
    return entry >> kIdBits < conflicts_.size() && (entry & kNoId) - 1 < ids;
  };
  archive.sparse(entries_, entries_.size(), valid, "the whole characters");
}

void Bpe::transfer(Archive& archive) {
  transfer_vocab(archive, true);
  archive(options_.prefix, options_.suffix, options_.fuse_unk, options_.byte_fallback,
          options_.ignore_merges, options_.unk_missing, implied_merges_, affixed_,
          merges_fallbacks_, plain_byte_fallback_, suffixed_, filter_, merger_.tie_leaders,
          merger_.guarded, merger_.crossings);
  const size_t ids = vocab().size();
  const size_t symbols = merger_.guarded.size();
  merger_.table.transfer(archive, ids);
  index_.transfer(archive, ids);
  whole_characters_.transfer(archive, ids);
  // Only BPE by scores has placeholder symbols beyond the ids, and those never have kPlain.
  const auto is_unit = [&](u32 entry) {
    return (entry & kNoId) - 1 < (entry >= kPlain ? ids : symbols);
  };
  archive.sparse(units_, units_.size(), is_unit, "BPE's characters");
  Archive::require(implied_merges_ ? ids <= symbols && symbols < kNoId : symbols == ids,
                   "BPE's symbols");
  // With scores, the fallback after merging slices the word's text by its symbols' widths, which do
  // not include a prefix or suffix.
  Archive::require(!implied_merges_ || !affixed_, "BPE's affixes");
  Archive::require(!plain_byte_fallback_ || vocab().has_all_bytes(), "the bytes' ids");
  const size_t leaders = merger_.tie_leaders.size();
  Archive::require(leaders == 0 || leaders == merger_.table.ranks(), "BPE's ties");
  Archive::require(suffixed_.empty() || suffixed_.size() == ids, "BPE's suffix");
  Archive::require_all(suffixed_, [&](u32 id) { return id == kNoId || id < ids; }, "BPE's suffix");
}

}  // namespace piecemill
