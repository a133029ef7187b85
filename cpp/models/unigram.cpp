#include "models/unigram.hpp"

#include <cmath>
#include <limits>

#include "base/interrupt.hpp"

namespace piecemill {
namespace {

using Edge = Unigram::Edge;

constexpr double kUnreached = -std::numeric_limits<double>::infinity();
// SentencePiece moves its float32 sums back to zero past this.
constexpr double kRebaseAt = 100000;
// With a carry, the margins of longer words are too often too slim to be worth finding.
constexpr size_t kLongestCarriedWord = 48;
// For a longer part, margins would take more memory than summing the parts before it takes time.
constexpr size_t kLongestPart = 4096;

double add_as_float(double one, double other) {
  return static_cast<float>(one) + static_cast<float>(other);
}

}  // namespace

Unigram::Unigram(Vocab vocab, u32 unk, std::span<const double> scores, Options options)
    : Model(std::move(vocab), unk),
      options_(options),
      alphabet_(this->vocab().tokens.all()),
      gap_label_(alphabet_.size()),
      scores_(scores.size() + 1, Use::kDense) {
  const Vocab& pieces = this->vocab();
  if (scores.size() != pieces.size()) throw std::invalid_argument("each id needs a score");
  // An empty vocabulary has no least score, and any will do.
  scores_[0] = std::isfinite(options.unk_score) ? options.unk_score : 0;
  std::ranges::copy(scores, scores_.data() + 1);
  largest_score_ = std::abs(scores_[0]);
  Trie::Keys keys;
  keys.labels.reserve(pieces.tokens.all().size());
  for (u32 id = 0; id < pieces.size(); ++id) {
    if (!pieces.matches_text(id)) continue;
    if (!(std::abs(scores[id]) < 1e25)) {
      throw std::invalid_argument("a score is not a number between -1e25 and 1e25");
    }
    alphabet_.append(pieces.tokens[id], keys.labels);
    longest_piece_ = std::max<size_t>(longest_piece_, keys.labels.size() - keys.bounds.back());
    largest_score_ = std::max(largest_score_, std::abs(scores[id]));
    keys.finish_key((id + 1) | (pieces.is_special[id] || id == unk ? Edge::kSpecial : 0));
  }
  trie_ = Trie(keys, gap_label_ + 1);
  for (u32 label = 0; label <= gap_label_; ++label) {
    Trie::Node node = trie_.nodes()[trie_.root() + label];
    if (!node.entered_by(label)) node = {0};
    const Edge edge = Edge::make(0, 1, node.value());
    roots_.push_back({node.base(), static_cast<u32>(edge.bits), score(edge), {}});
  }
  roots_[gap_label_].score = kUnreached;
  for (size_t key = 0; key < keys.values.size(); ++key) {
    const u32* const labels = &keys.labels[keys.bounds[key]];
    if (keys.bounds[key + 1] - keys.bounds[key] > 1) roots_[labels[0]].add_follower(labels[1]);
  }
  for (const u32 id : pieces.byte_ids) {
    if (id != kNoId) set_length(id, 0);
  }
  rounding_ = options.float32_sums ? 0x1p-7 : largest_score_ * 0x1p32 * 0x1p-52;
  plain_unknowns_ = unk != kNoId && !options.byte_fallback && scores_[0] <= 0;
  // So that the score of one unknown character can be carried by its id.
  if (carries() && plain_unknowns_) {
    plain_unknowns_ = !pieces.matches_text(unk);
    if (plain_unknowns_) scores_[unk + 1] = scores_[0];
  }
  for (size_t id = 0; id < pieces.size() && options.float32_sums; ++id) {
    narrow_scores_.push_back(static_cast<float>(std::clamp(scores_[id + 1], -1e30, 1e30)));
  }
}

template <bool kMargins>
void Unigram::viterbi(size_t size, ModelScratch& scratch) const {
  const double* const scores = scores_.data();
  const Root* const roots = roots_.data();
  double here = 0;
  for (size_t window = 0; window < size; window += kWindow) {
    if (window > 0) checkpoint();
    const size_t count = std::min(kWindow, size - window);
    const u32* const labels = scratch.symbols.data() + window;
    link_pieces(labels, count, scratch);
    const u32* const heads = scratch.ranks.data();
    const u64* const edges = scratch.edges.data();
    double* const best = scratch.best.data() + window;
    u64* const back = scratch.back.data() + window;
    const auto offer = [&](size_t end, double offered, u64 bits) {
      const double held = best[end];
      if constexpr (kMargins) {
        double& second = scratch.runner_up[window + end];
        second = std::max(second, std::min(held, offered));
      }
      back[end] = choose(offered > held, bits, back[end]);
      return best[end] = offered > held ? offered : held;
    };
    for (size_t start = 0; start < count; ++start) {
      for (u64 link = heads[start]; link != 0; link = edges[link] >> kLinkShift) {
        const Edge edge{edges[link]};
        offer(start + edge.length(), here + scores[edge.score_index()], edge.bits);
      }
      const Root& root = roots[labels[start]];
      here = offer(start + 1, here + root.score, root.edge);
    }
  }
}

// Writes a word's ids backwards from the place of its last label, so they end up in order.
template <bool kMargins>
Found Unigram::trace(Span word, bool from_zero, const ModelScratch& scratch, u32* ids,
                     size_t base) const {
  u32* const end = ids + base + word.end;
  u32* id = end;
  const u64* const back = scratch.back.data();
  u64 flags = 0;
  u32 largest = 0;
  double margin = -kUnreached;
  for (size_t at = word.end; at > word.start;) {
    const Edge edge{back[at]};
    // An unknown character comes out as the largest number.
    largest = std::max(largest, *--id = edge.score_index() - 1);
    flags |= edge.bits;
    if constexpr (kMargins) margin = std::min(margin, scratch.best[at] - scratch.runner_up[at]);
    at -= edge.length();
  }
  Found found{
      static_cast<u32>(id - ids), static_cast<u32>(end - id),
      (flags & Edge::kSpecial) == 0 && (from_zero || margin > rounding_ * (word.end - word.start))};
  if (largest < kNoId) return found;
  found.settled &= plain_unknowns_;
  u32* fused = id;
  const u32 unknown_id = unk();
  for (u32 before = 0; id < end; ++id) {
    const u32 current = *id;
    *fused = choose(current > kNoId, unknown_id, current);
    fused += size_t{(current & before) <= kNoId};
    before = current;
  }
  found.settled &= fused == end || !carries();
  found.count = static_cast<u32>(fused - ids) - found.start;
  return found;
}

void Unigram::encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                          Found* found) const {
  const bool carried = carries();
  const bool in_parts = takes_parts();
  const auto from_zero = [&](Word word) { return !carried && (!in_parts || word[0] == ' '); };
  bool margins = false;
  scratch.symbols.clear();
  Span* const places = scratch.spans.resize(words.size());
  for (size_t index = 0; index < words.size(); ++index) {
    const size_t longest = carried ? kLongestCarriedWord : kLongestPart;
    const bool skipped = !from_zero(words[index]) && words[index].size() > longest;
    margins |= !from_zero(words[index]) && !skipped;
    const Word word = skipped ? Word() : words[index];
    places[index].start = static_cast<u32>(scratch.symbols.size());
    u32* const end = alphabet_.write(word, scratch.symbols.room(word.size() + 1));
    end[0] = end[1] = gap_label_;
    scratch.symbols.set_end(end + 1);
    places[index].end = static_cast<u32>(scratch.symbols.size() - 1);
  }
  const size_t size = scratch.symbols.size();
  std::fill_n(scratch.best.resize(size + 1), size + 1, kUnreached);
  scratch.back.resize(size + 1);
  for (const Span place : scratch.spans) scratch.best[place.start] = 0;
  if (margins) std::fill_n(scratch.runner_up.resize(size + 1), size + 1, kUnreached);
  margins ? viterbi<true>(size, scratch) : viterbi<false>(size, scratch);
  const size_t base = ids.size();
  u32* const out = ids.resize(base + size);
  for (size_t index = 0; index < words.size(); ++index) {
    const Span place = places[index];
    const bool sure = from_zero(words[index]);
    found[index] = margins ? trace<true>(place, sure, scratch, out, base)
                           : trace<false>(place, sure, scratch, out, base);
    found[index].settled &= place.start < place.end;
  }
}

bool Unigram::encode_exact(const ExactWord& job, ModelScratch& scratch) const {
  u32* const labels = scratch.symbols.resize(job.word.size() + 1);
  const auto size = static_cast<size_t>(alphabet_.write(job.word, labels) - labels);
  labels[size] = 0;
  double* const best = scratch.best.resize(size + 1);
  u64* const back = scratch.back.resize(size + 1);
  std::fill_n(best, size + 1, kUnreached);
  const bool from_zero = !carries() && (!takes_parts() || job.word[0] == ' ');
  best[0] = from_zero ? 0 : job.carry;
  bool universal = from_zero;
  for (size_t window = 0; window < size; window += kWindow) {
    if (window > 0) checkpoint();
    for (const u64 bits : find_edges(labels + window, std::min(kWindow, size - window), scratch)) {
      Edge edge{bits};
      if (edge.value() >= Edge::kSpecial) [[unlikely]] {
        universal = false;
        if (forbidden(edge.score_index() - 1, job.permit)) {
          if (edge.length() > 1) continue;
          edge = Edge::make(edge.start(), 1, 0);
        }
      }
      const size_t start = window + edge.start();
      double offered = best[start] + score(edge);
      if (options_.float32_sums) {
        if (const double offset = best[start]; std::abs(offset) > kRebaseAt) [[unlikely]] {
          for (size_t at = start; at <= std::min(size, start + longest_piece_); ++at) {
            best[at] = add_as_float(best[at], -offset);
          }
        }
        offered = add_as_float(best[start], score(edge));
      }
      const size_t end = start + edge.length();
      const double held = best[end];
      back[end] = choose(offered > held, edge.bits, back[end]);
      best[end] = offered > held ? offered : held;
    }
  }
  job.carry = best[size];
  return emit_path(job, size, scratch) && universal;
}

bool Unigram::emit_path(const ExactWord& job, size_t characters, ModelScratch& scratch) const {
  // Turn the links round, so that each boundary on the path holds the edge that starts there.
  u64* const path = scratch.back.data();
  u64 bits = path[characters];
  for (size_t at = characters; at > 0;) {
    at -= Edge{bits}.length();
    std::swap(bits, path[at]);
  }
  // The unknown token's own text fuses with unknown characters.
  const auto is_unknown = [&](size_t at) {
    return Edge{path[at]}.value() == 0 || Edge{path[at]}.score_index() - 1 == unk();
  };
  bool universal = true;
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
      universal &=
          emit_unknown(job, scratch.symbols.data() + first, at - first, {first_byte, byte});
    } else {
      job.emit(Edge{path[first]}.score_index() - 1, first_byte, byte);
    }
  }
  return universal;
}

bool Unigram::emit_unknown(const ExactWord& job, const u32* labels, size_t size, Span bytes) const {
  // `tokenizers` looks the fused text up again before it falls back.
  u32 value = 0;
  trie_.walk(
      trie_.root(), size, [labels](u32 at) { return labels[at]; },
      [&](Trie::Match match) { value = match.length == size ? match.value : 0; });
  const u32 whole = (value & kNoId) - 1;
  const Word text = job.word.substr(bytes.start, bytes.end - bytes.start);
  const auto byte_id = [&](char byte) { return vocab().byte_ids[static_cast<u8>(byte)]; };
  if (value != 0 && !forbidden(whole, job.permit)) {
    job.emit(whole, bytes.start, bytes.end);
  } else if (options_.byte_fallback &&
             std::ranges::none_of(text, [&](char byte) { return byte_id(byte) == kNoId; })) {
    for (const char byte : text) job.emit(byte_id(byte), bytes.start, bytes.end);
  } else {
    job.emit(needed_unk(), bytes.start, bytes.end);
  }
  return value < Edge::kSpecial;
}

bool Unigram::carry_over(std::span<const u32> ids, size_t reach, double& carry) const {
  const double* const scores = scores_.data() + 1;
  if (!options_.float32_sums) {
    for (const u32 id : ids) carry += scores[id];
    return true;
  }
  auto sum = static_cast<float>(carry);
  float largest = std::abs(sum);
  for (const u32 id : ids) {
    sum += narrow_scores_[id];
    largest = std::max(largest, std::abs(sum));
  }
  // Any position inside a word may set off the rebase, not only those on the best path.
  if (largest + (static_cast<double>(reach) * largest_score_) >= kRebaseAt) return false;
  carry = sum;
  return true;
}

}  // namespace piecemill
