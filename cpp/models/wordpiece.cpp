#include "models/wordpiece.hpp"

namespace piecemill {

void GreedyModel::encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                              Found* found) const {
  const AllowedSpecials all{.all = true, .sorted = {}};
  double no_carry = 0;
  for (const Word word : words) {
    const auto start = static_cast<u32>(ids.size());
    const bool cacheable = encode_exact({word, all, ids, nullptr, no_carry}, scratch);
    *found++ = {start, static_cast<u32>(ids.size()) - start, cacheable};
  }
}

WordPiece::WordPiece(Vocab vocab, u32 unk, std::string_view prefix, size_t longest_word,
                     std::string_view word_prefix)
    : GreedyModel(std::move(vocab), unk),
      longest_word_(longest_word),
      alphabet_(this->vocab().tokens.all()) {
  const Vocab& pieces = this->vocab();
  const u32 continuing = alphabet_.size();
  Trie::Keys keys;
  for (u32 id = 0; id < pieces.size(); ++id) {
    if (!pieces.matches_text(id)) continue;
    const std::string_view token = pieces.tokens[id];
    const u32 value = (id + 1) | (pieces.is_special(id) ? kSpecial : 0);
    alphabet_.append(token, keys.labels);
    keys.finish_key(value);
    if (token.size() > prefix.size() && token.starts_with(prefix)) {
      keys.labels.push_back(continuing);
      alphabet_.append(token.substr(prefix.size()), keys.labels);
      keys.finish_key(value);
      if (id != unk) set_length(id, token.size() - prefix.size());
    }
    // The prefix is not in the text, so this token's length depends on its position in the word.
    if (!word_prefix.empty() && token.starts_with(word_prefix)) set_length(id, 0);
  }
  word_prefix_.resize(word_prefix.size());
  word_prefix_.resize(
      static_cast<size_t>(alphabet_.write(word_prefix, word_prefix_.data()) - word_prefix_.data()));
  trie_ = Trie(keys, continuing + 1);
  const Trie::Node node = trie_.nodes()[trie_.root() + continuing];
  continuations_ = node.entered_by(continuing) ? node.base() : 0;
}

Trie::Match WordPiece::longest_allowed(u32 base, std::span<const u32> labels,
                                       const AllowedSpecials& allowed) const {
  Trie::Match longest;
  trie_.walk(
      base, labels.size(), [&](u32 at) { return labels[at]; },
      [&](Trie::Match match) {
        if (match.value < kSpecial || allowed.allows((match.value & kNoId) - 1)) longest = match;
      });
  return longest;
}

bool WordPiece::encode_exact(const ExactWord& job, ModelScratch& scratch) const {
  const size_t first = job.ids.size();
  const size_t shift = word_prefix_.size();
  bool cacheable = true;
  u32* const labels = scratch.labels.resize(shift + job.word.size());
  std::ranges::copy(word_prefix_, labels);
  const auto size = static_cast<size_t>(alphabet_.write(job.word, labels + shift) - labels);
  size_t at = 0;
  for (size_t byte = 0; at < size && size - shift <= longest_word_;) {
    const u32 base = at == 0 ? trie_.root() : continuations_;
    const std::span rest(labels + at, std::min<size_t>(size - at, Trie::kDeepest));
    Trie::Match longest = trie_.longest(base, rest);
    if (longest.value >= kSpecial) [[unlikely]] {
      cacheable = false;
      longest = longest_allowed(base, rest, job.allowed);
    }
    if (longest.length == 0) break;
    const size_t before = std::max(at, shift);
    at += longest.length;
    const size_t start = byte;
    for (size_t place = before; job.spans != nullptr && place < at; ++place) {
      byte += utf8::length_from_lead(bytes_of(job.word)[byte]);
    }
    // A token that is only the word prefix gets the offsets of the word's first character.
    const size_t end = at > shift ? byte : utf8::length_from_lead(bytes_of(job.word)[0]);
    job.emit((longest.value & kNoId) - 1, start, end);
  }
  if (at < size) {
    if (job.spans != nullptr) job.spans->resize(job.spans->size() - (job.ids.size() - first));
    job.ids.resize(first);
    job.emit(needed_unk(), 0, job.word.size());
  }
  return cacheable;
}

WordLevel::WordLevel(Vocab vocab, u32 unk)
    : GreedyModel(std::move(vocab), unk), index_(this->vocab().size()) {
  for (u32 id = 0; id < this->vocab().size(); ++id) {
    if (this->vocab().matches_text(id)) index_.insert(this->vocab().tokens, id);
  }
}

bool WordLevel::encode_exact(const ExactWord& job, ModelScratch& /*scratch*/) const {
  const u32 id = index_.find(vocab().tokens, job.word);
  job.emit(id == kNoId || forbidden(id, job.allowed) ? needed_unk() : id, 0, job.word.size());
  return id == kNoId || !vocab().is_special(id);
}

}  // namespace piecemill
