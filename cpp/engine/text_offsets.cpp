// The part of TextEncoder that computes each token's offsets and word index.
#include "engine/text_encoder.hpp"

namespace piecemill {

// If the lengths of a word's tokens add up to the word's size, they give the offsets directly. Any
// other word is encoded again by `align_exactly`, with the model reporting each token's range.
void TextEncoder::align(Text text, const WordGroup& group, bool one_word) {
  const u16* const lengths = model_.lengths();
  const u32* const origins = text.origins;
  const size_t first = scratch_.marks.size();
  for (size_t at = first; at < scratch_.ids.size() && !engine_.trims().empty(); ++at) {
    scratch_.blanks.push(engine_.blanks_of(scratch_.ids[at]));
  }
  const u32* id = scratch_.ids.data() + first;
  TokenMark* mark = scratch_.marks.resize(scratch_.ids.size()) + first;
  const bool in_parts = model_.takes_parts();
  for (size_t index = 0; index < group.size; ++index) {
    const u32 count = entries_[index]->run().count;
    const u32 end = group.ends[index];
    u32 at = group.starts[index];
    bool regular = true;
    for (u32 token = 0; token < count; ++token) {
      const u32 start = std::min(at, end - 1);
      const u32 length = lengths[id[token]];
      regular &= length != 0;
      at += length;
      mark[token] = {origin::start(origins[start]),
                     origin::end(origins[std::clamp(at, start + 1, end) - 1]), next_word_};
    }
    if (!regular || at != end) [[unlikely]] {
      align_exactly(text.slice(group.starts[index], end), index,
                    static_cast<size_t>(mark - scratch_.marks.data()));
    }
    id += count;
    mark += count;
    next_word_ +=
        u32{!one_word} & (u32{!in_parts} | u32{end == text.size} | u32{text.data[end] == ' '});
  }
}

void TextEncoder::align_exactly(Text word, size_t index, size_t first) {
  scratch_.spans.clear();
  scratch_.repeated_ids.clear();
  // This is 0 unless the word took the exact path. Other words' ids do not depend on it.
  double carry = carries_[index];
  model_.encode_exact(
      {word.view(), parsing_.allowed, scratch_.repeated_ids, &scratch_.spans, carry},
      scratch_.model);
  for (size_t token = 0;
       token < std::min<size_t>(scratch_.spans.size(), entries_[index]->run().count); ++token) {
    const auto [start, end] = scratch_.spans[token];
    scratch_.marks[first + token] = {origin::start(word.origins[start]),
                                     origin::end(word.origins[end - 1]), next_word_};
    if (scratch_.repeated_ids[token] != model_.unk() || !model_.shows_unknown_text()) continue;
    std::string matched_text;
    model_.vocab().spelling.respell(word.slice(start, end).view(), matched_text);
    if (!engine_.trims().empty()) scratch_.blanks[first + token] = engine_.blanks_in(matched_text);
    if (matched_texts_ != nullptr)
      matched_texts_->emplace_back(first + token, std::move(matched_text));
  }
}

}  // namespace piecemill
