// The part of TextEncoder that takes a group of words through the cache and the model.
#include "engine/text_encoder.hpp"

namespace piecemill {

PIECEMILL_INLINE void TextEncoder::set_ids(size_t index, IdRun run) {
  WordCache::Slot& slot = spare_lines_[index / 2].slots[index % 2];
  slot.point_to(run);
  slots_[index] = &slot;
}

// Sets `slots_`, which point into the cache until `remember` changes it.
void TextEncoder::look_up(const WordGroup& group) {
  new_words_ = {};
  size_t missed =
      kernels().probe(group.text, group.starts, group.ends, group.size, cache_, slots_, missed_);
  if (missed > 0) missed = search_log(group, missed);
  if (missed > 0) run_model(group, missed);
}

// Looks for the long words among the missed ones, and returns how many are still missed.
size_t TextEncoder::search_log(const WordGroup& group, size_t missed) {
  u16 sought[kGroupWords];
  size_t count = 0;
  for (const u16 index : std::span(missed_, missed)) {
    const Word word = group.word(index);
    slots_[index] = nullptr;
    sought[count] = index;
    count += size_t{word.size() > WordCache::kShortBytes} &
             size_t{WordCache::is_worth_keeping(bytes_of(word), word.size())};
  }
  if (count == 0) return missed;

  u64 hashes[kGroupWords];
  u32 places[kGroupWords];
  for (size_t at = 0; at < count; ++at) {
    const Word word = group.word(sought[at]);
    cache_.prefetch_index(hashes[at] = hash_bytes(bytes_of(word), word.size()));
  }
  for (size_t at = 0; at < count; ++at) places[at] = cache_.locate(hashes[at]);
  for (size_t at = 0; at < count; ++at) {
    const Word word = group.word(sought[at]);
    const IdRun run = cache_.read(places[at], bytes_of(word), static_cast<u32>(word.size()));
    if (run.ids != nullptr) set_ids(sought[at], run);
  }
  u16* kept = missed_;
  for (const u16 index : std::span(missed_, missed)) {
    *kept = index;
    kept += size_t{slots_[index] == nullptr};
  }
  return static_cast<size_t>(kept - missed_);
}

void TextEncoder::run_model(const WordGroup& group, size_t missed) {
  // A new word often comes again at once, as a name does in code. It is encoded only once.
  constexpr u32 kSketchBits = 7;
  u16 latest[size_t{1} << kSketchBits] = {};
  u16 as_new[kGroupWords];
  Word* const words = scratch_.new_words.resize(missed);
  u16 count = 0;
  for (size_t miss = 0; miss < missed; ++miss) {
    const Word word = words[count] = group.word(missed_[miss]);
    u16& earlier = latest[hash_prefix(bytes_of(word), word.size()) >> (64 - kSketchBits)];
    const Word other = words[earlier];
    const bool again = earlier < count && other.size() == word.size() &&
                       same_bytes(bytes_of(other), bytes_of(word), word.size());
    as_new[miss] = again ? earlier : earlier = count++;
  }
  new_words_ = {words, count};

  Buffer<u32>& ids = scratch_.new_ids;
  ids.resize(0);
  model_.encode_many(new_words_, scratch_.model, ids, found_);
  const bool carries = model_.carries();
  // The exact path can move `ids`, so no run points into them before it is done.
  Found exact[kGroupWords];
  for (size_t miss = 0; miss < missed; ++miss) {
    Found& found = found_[as_new[miss]];
    if (!found.cacheable && !carries) [[unlikely]] {
      settle(group.word(missed_[miss]), missed_[miss], found);
    }
    // With no ids it is remembered as a near-tie, and not searched for a margin again.
    if (!found.cacheable && carries) found = {0, 0, true};
    exact[miss] = found;
  }
  for (size_t miss = 0; miss < missed; ++miss) {
    set_ids(missed_[miss], {ids.data() + exact[miss].start, exact[miss].count});
  }
}

void TextEncoder::settle(Word word, size_t index, Found& found) {
  Buffer<u32>& ids = scratch_.new_ids;
  if (model_.takes_parts()) carry_to(word);
  carries_[index] = carry_;
  const auto start = static_cast<u32>(ids.size());
  const bool cacheable =
      model_.encode_exact({word, parsing_.allowed, ids, nullptr, carry_}, scratch_.model);
  found = {start, static_cast<u32>(ids.size()) - start, cacheable};
  carried_to_ = word.data() + word.size();
}

// A part whose best path is a near-tie needs the sum of the parts before it in its word.
void TextEncoder::carry_to(Word word) {
  const auto is_break = [](char byte) { return static_cast<u8>(byte) == Gathered::kBreak; };
  const char* const part = &word.front();
  const char* start = part;
  while (start > carried_to_ && *start != ' ' && !is_break(*start)) --start;
  if (*start == ' ' || is_break(*start)) carry_ = 0;
  if (is_break(*start)) ++start;
  if (start == part) return;
  scratch_.repeated_ids.clear();
  model_.encode_exact({Word(start, part), parsing_.allowed, scratch_.repeated_ids, nullptr, carry_},
                      scratch_.model);
}

void TextEncoder::emit(size_t begin, size_t end) {
  Buffer<u32>& ids = scratch_.ids;
  while (begin < end) {
    u32* out = ids.room((end - begin) * kCopiedIds);
    begin += kernels().copy_ids(slots_ + begin, end - begin, out);
    ids.set_end(out);
    for (; begin < end && slots_[begin]->rough_count() > kCopiedIds; ++begin) {
      ids.append(slots_[begin]->ids(), slots_[begin]->count());
    }
  }
}

// Where sums run on, a near-tie has a slot with no ids, and is encoded in its turn from the sum
// so far. The others' ids are sure, and their scores are deferred until some word needs the sum.
void TextEncoder::emit_carrying(const WordGroup& group, bool one_word) {
  Buffer<u32>& ids = scratch_.ids;
  const auto is_sure = [&](size_t index) { return slots_[index]->rough_count() > 0; };
  const auto pay = [&](size_t reach) {
    const bool paid = model_.carry_over({ids.data() + owed_from_, ids.end()}, reach, carry_);
    if (paid) owed_from_ = ids.size();
    return paid;
  };
  const auto emit_sure = [&](size_t begin, size_t end, size_t reach) {
    const size_t first = ids.size();
    emit(begin, end);
    if (model_.can_defer(ids.size() - owed_from_, carry_) || pay(reach)) return true;
    ids.resize(first);
    pay(0);
    return false;
  };
  for (size_t index = 0, checked_to = 0; index < group.size; ++index) {
    if (!one_word) start_sum();
    if (one_word && index >= checked_to) {
      for (checked_to = index; checked_to < group.size && is_sure(checked_to);) ++checked_to;
      if (emit_sure(index, checked_to, WordCache::kLongestWord)) index = checked_to;
      if (index == group.size) return;
    }
    const Word word = group.word(index);
    if (is_sure(index) && emit_sure(index, index + 1, word.size())) continue;
    pay(0);
    carries_[index] = carry_;
    const size_t first = ids.size();
    model_.encode_in_turn({word, parsing_.allowed, ids, nullptr, carry_}, scratch_.model);
    owed_from_ = ids.size();
    // Only its count is still wanted, for offsets.
    set_ids(index, {nullptr, static_cast<u32>(ids.size() - first)});
  }
}

void TextEncoder::remember() {
  for (size_t index = 0; index < new_words_.size(); ++index) {
    const Word word = new_words_[index];
    const auto [start, count, cacheable] = found_[index];
    if (!cacheable || !WordCache::is_worth_keeping(bytes_of(word), word.size())) continue;
    cache_.keep(bytes_of(word), static_cast<u32>(word.size()),
                {scratch_.new_ids.data() + start, count});
  }
}

}  // namespace piecemill
