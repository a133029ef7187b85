// Builds Unigram's tables, and implements its exact path.
#include "models/unigram.hpp"

#include <cmath>
#include <limits>

namespace piecemill {

Unigram::Unigram(Vocab vocab, u32 unk, std::span<const double> scores, Options options)
    : Model(std::move(vocab), unk),
      options_(options),
      alphabet_(this->vocab().tokens.all()),
      scores_(scores.size() + 1, Use::kDense) {
  const Vocab& pieces = this->vocab();
  if (scores.size() != pieces.size()) throw std::invalid_argument("each id needs a score");
  // `unk_score` is derived from the lowest score, which an empty vocabulary lacks. Any value works.
  scores_[0] = std::isfinite(options.unk_score)
                   ? std::clamp(options.unk_score, -kScoreLimit / 2, kScoreLimit / 2)
                   : 0;
  largest_score_ = std::abs(scores_[0]);
  Trie::Keys keys;
  keys.labels.reserve(pieces.tokens.all().size());
  for (u32 id = 0; id < pieces.size(); ++id) {
    if (!pieces.matches_text(id)) continue;
    if (!(std::abs(scores[id]) < 1e25)) {
      throw std::invalid_argument("the score of id " + std::to_string(id) +
                                  " is not a number above -1e25 and below 1e25");
    }
    scores_[id + 1] = scores[id];
    alphabet_.append(pieces.tokens[id], keys.labels);
    longest_piece_ = std::max<size_t>(longest_piece_, keys.labels.size() - keys.bounds.back());
    largest_score_ = std::max(largest_score_, std::abs(scores[id]));
    keys.finish_key((id + 1) | (pieces.is_special(id) || id == unk ? Edge::kSpecial : 0));
  }
  trie_ = PieceTrie(keys, alphabet_.size(), round_scores());
  for (const u32 id : pieces.byte_ids) {
    if (id != kNoId) set_length(id, 0);
  }
  plain_unknowns_ = unk != kNoId && !options.byte_fallback && scores_[0] <= 0;
  // Store the unknown score under the unknown id too, so that `carry_over` can look it up. That is
  // not possible if the id is also a piece that matches text.
  if (carries() && plain_unknowns_) {
    plain_unknowns_ = !pieces.matches_text(unk);
    if (plain_unknowns_) scores_[unk + 1] = scores_[0];
  }
  if (options.float32_sums)
    narrow_scores_ = Table(std::vector<float>(scores_.begin(), scores_.end()));
}

size_t Unigram::write_labels(Word word, ModelScratch& scratch) const {
  u32* const labels = scratch.labels.resize(word.size() + 1);
  u32* const end = alphabet_.write(word, labels);
  *end = 0;
  return static_cast<size_t>(end - labels);
}

// Viterbi: best(end) is the greatest best(start) + score over the pieces from a start to that end.
// In a tie the first path found wins, which is the one whose last piece starts earliest.
template <class Sum>
bool Unigram::find_best_path(const ExactWord& job, size_t size, Sum carry, const Sum* scores,
                             Buffer<Sum>& sums, ModelScratch& scratch) const {
  Sum* const best = sums.resize(size + 1);
  u64* const back = scratch.unigram.last_edges.resize(size + 1);
  std::fill_n(best, size + 1, -std::numeric_limits<Sum>::infinity());
  Sum from = best[0] = carry;
  const bool cacheable = for_edges(size, job.allowed, scratch, [&](size_t start, Edge edge) {
    // The first edge from each start is its single character, so this runs once per start.
    if (edge.length() == 1) {
      if (const Sum offset = best[start];
          std::is_same_v<Sum, float> && std::abs(offset) > kRebaseAt) [[unlikely]] {
        for (size_t at = start; at <= std::min(size, start + longest_piece_); ++at)
          best[at] -= offset;
      }
      from = best[start];
    }
    const Sum candidate = from + scores[edge.score_index()];
    const size_t end = start + edge.length();
    const Sum held = best[end];
    back[end] = choose(candidate > held, edge.bits, back[end]);
    best[end] = std::max(held, candidate);
  });
  job.carry = best[size];
  return cacheable;
}

bool Unigram::encode_exact(const ExactWord& job, ModelScratch& scratch) const {
  const size_t size = write_labels(job.word, scratch);
  const bool from_zero = !carries() && (!takes_parts() || job.word[0] == ' ');
  const double carry = from_zero ? 0 : job.carry;
  auto& own = scratch.unigram;
  const bool cacheable =
      options_.float32_sums
          ? find_best_path(job, size, static_cast<float>(carry), narrow_scores_.data(),
                           own.narrow_path_scores, scratch)
          : find_best_path(job, size, carry, scores_.data(), own.path_scores, scratch);
  return emit_path(job, size, scratch) && cacheable && from_zero;
}

// Every path goes through a position that no piece spans, and Viterbi's choices up to there do not
// depend on later text. The token that starts there must not be unknown, or it could fuse with the
// one before.
size_t Unigram::settled_size(Word start, ModelScratch& scratch) const {
  if (longest_piece_ > kSettlingTries * 4) return 0;
  // Only the last characters are read. Pieces may reach into the first `longest_piece_` of them
  // from earlier ones, and out of the last `longest_piece_` into the unknown rest.
  size_t byte = start.size();
  for (size_t left = kSettlingTries + (2 * longest_piece_); left > 0 && byte > 0; --left)
    byte = utf8::previous(bytes_of(start), byte);
  const size_t size = write_labels(start.substr(byte), scratch);
  const u32* const labels = scratch.labels.data();
  size_t settled = 0;
  for (size_t at = 0, spanned_to = longest_piece_; at + longest_piece_ <= size; ++at) {
    const u32 single = trie_.single(labels[at]);
    bool settles = at >= spanned_to && single != 0 && single < Edge::kSpecial;
    trie_.walk(labels + at, [&](u32 length, u32 value) {
      spanned_to = std::max(spanned_to, at + length);
      settles &= value < Edge::kSpecial;
    });
    if (settles) settled = byte;
    byte += utf8::length_from_lead(bytes_of(start)[byte]);
  }
  return settled;
}

bool Unigram::emit_path(const ExactWord& job, size_t characters, ModelScratch& scratch) const {
  // Reverse the back pointers, so that each boundary on the path holds the edge that starts there.
  u64* const path = scratch.unigram.last_edges.data();
  u64 bits = path[characters];
  for (size_t at = characters; at > 0;) {
    at -= Edge{bits}.length();
    std::swap(bits, path[at]);
  }
  // A literal unknown token in the text, such as "<unk>", fuses with adjacent unknown characters.
  const auto is_unknown = [&](size_t at) {
    return Edge{path[at]}.value() == 0 || Edge{path[at]}.score_index() - 1 == unk();
  };
  bool cacheable = true;
  u32 byte = 0;
  for (size_t at = 0; at < characters;) {
    const size_t first = at;
    const u32 first_byte = byte;
    const bool unknown = is_unknown(at);
    at += Edge{path[at]}.length();
    while (unknown && at < characters && is_unknown(at)) at += Edge{path[at]}.length();
    if (job.spans != nullptr || options_.byte_fallback) {
      for (size_t left = at - first; left > 0; --left) {
        byte += utf8::length_from_lead(bytes_of(job.word)[byte]);
      }
    }
    if (unknown) {
      cacheable &= emit_unknown(job, scratch.labels.data() + first, at - first, {first_byte, byte});
    } else {
      job.emit(Edge{path[first]}.score_index() - 1, first_byte, byte);
    }
  }
  return cacheable;
}

bool Unigram::emit_unknown(const ExactWord& job, const u32* labels, size_t size, Span bytes) const {
  // `tokenizers` looks the fused text up in the vocabulary again before it uses byte fallback or
  // the unknown token.
  u32 value = size == 1 ? trie_.single(labels[0]) : 0;
  trie_.walk(labels, [&](u32 length, u32 found) { value = length == size ? found : value; });
  const u32 whole = (value & kNoId) - 1;
  const Word text = job.word.substr(bytes.start, bytes.end - bytes.start);
  const auto byte_id = [&](char byte) { return vocab().byte_ids[static_cast<u8>(byte)]; };
  if (value != 0 && !forbidden(whole, job.allowed)) {
    job.emit(whole, bytes.start, bytes.end);
  } else if (options_.byte_fallback &&
             std::ranges::none_of(text, [&](char byte) { return byte_id(byte) == kNoId; })) {
    for (const char byte : text) job.emit(byte_id(byte), bytes.start, bytes.end);
  } else {
    job.emit(needed_unk(), bytes.start, bytes.end);
  }
  return value < Edge::kSpecial;
}

}  // namespace piecemill
