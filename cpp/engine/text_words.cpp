// The part of TextEncoder that takes a group of words through the cache and the model.
#include "engine/text_encoder.hpp"

namespace piecemill {

PIECEMILL_INLINE void TextEncoder::set_ids(size_t index, IdRun run) {
  spare_entries_[index].point_to(run);
  entries_[index] = &spare_entries_[index];
}

// Finds the ids of every word in the group, and sets `entries_`, until the next group.
void TextEncoder::look_up(const WordGroup& group) {
  missed_words_ = {};
  engine_.cache().refresh(cache_);
  size_t missed = kernels().probe(group.text, group.starts, group.ends, group.size,
                                  *cache_.short_words.table, entries_, missed_);
  if (missed > 0) missed = search_log(group, missed);
  if (missed > 0) run_model(group, missed);
}

// Looks for the misses in the cache's log, if they can be there. Returns how many misses remain.
size_t TextEncoder::search_log(const WordGroup& group, size_t missed) {
  u16 sought[kGroupWords];
  size_t count = 0;
  for (const u16 index : std::span(missed_, missed)) {
    const Word word = group.word(index);
    const bool crowded_out = ShortWords::Line::is_full(std::exchange(entries_[index], nullptr));
    sought[count] = index;
    count += (size_t{word.size() > ShortWords::kLongest} | size_t{crowded_out}) &
             size_t{WordCache::is_worth_keeping(bytes_of(word), word.size())};
  }
  if (count == 0) return missed;

  const WordLog& log = *cache_.log.table;
  u64 hashes[kGroupWords];
  const u32* records[kGroupWords];
  for (size_t at = 0; at < count; ++at) {
    const Word word = group.word(sought[at]);
    log.prefetch_index(hashes[at] = hash_bytes(bytes_of(word), word.size()));
  }
  for (size_t at = 0; at < count; ++at) records[at] = log.locate(hashes[at]);
  for (size_t at = 0; at < count; ++at) {
    const Word word = group.word(sought[at]);
    const IdRun run = WordLog::read(records[at], bytes_of(word), static_cast<u32>(word.size()));
    if (run.ids != nullptr) set_ids(sought[at], run);
  }
  u16* kept = missed_;
  for (const u16 index : std::span(missed_, missed)) {
    *kept = index;
    kept += size_t{entries_[index] == nullptr};
  }
  return static_cast<size_t>(kept - missed_);
}

void TextEncoder::run_model(const WordGroup& group, size_t missed) {
  // A word that misses the cache often repeats within the group, as a name does in source code. A
  // small hash table detects most repeats, so that they are encoded only once.
  constexpr u32 kHashBits = 7;
  u16 latest[size_t{1} << kHashBits] = {};
  u16 distinct_index[kGroupWords];
  Word* const words = scratch_.missed_words.resize(missed);
  u16 count = 0;
  for (size_t miss = 0; miss < missed; ++miss) {
    const Word word = words[count] = group.word(missed_[miss]);
    u16& earlier = latest[hash_prefix(bytes_of(word), word.size()) >> (64 - kHashBits)];
    const Word other = words[earlier];
    const bool again = earlier < count && other.size() == word.size() &&
                       same_bytes(bytes_of(other), bytes_of(word), word.size());
    distinct_index[miss] = again ? earlier : earlier = count++;
  }
  missed_words_ = {words, count};

  Buffer<u32>& ids = scratch_.missed_ids;
  ids.resize(0);
  model_.encode_many(missed_words_, scratch_.model, ids, found_);
  const bool carries = model_.carries();
  // The exact path can reallocate `ids`, so pointers into it are taken only after this loop.
  Found exact[kGroupWords];
  for (size_t miss = 0; miss < missed; ++miss) {
    Found& found = found_[distinct_index[miss]];
    if (!found.cacheable && !carries) [[unlikely]] {
      run_exact_path(group.word(missed_[miss]), missed_[miss], found);
    }
    // Cache a near-tie with no ids. That tells `emit_carrying` to encode it from the running score,
    // and saves trying the fast path on it again.
    if (!found.cacheable && carries) found = {0, 0, true};
    exact[miss] = found;
  }
  for (size_t miss = 0; miss < missed; ++miss) {
    set_ids(missed_[miss], {ids.data() + exact[miss].start, exact[miss].count});
  }
}

void TextEncoder::run_exact_path(Word word, size_t index, Found& found) {
  Buffer<u32>& ids = scratch_.missed_ids;
  if (model_.takes_parts()) carry_to(word);
  carries_[index] = carry_;
  const auto start = static_cast<u32>(ids.size());
  const bool cacheable =
      model_.encode_exact({word, parsing_.allowed, ids, nullptr, carry_}, scratch_.model);
  found = {start, static_cast<u32>(ids.size()) - start, cacheable};
  carried_to_ = word.data() + word.size();
}

// Sets `carry_` for a part of a word (see `Model::takes_parts`). A near-tie depends on the score of
// the earlier parts of its word, so this encodes those parts again to get that score.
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
    begin += kernels().copy_ids(entries_ + begin, end - begin, out);
    ids.set_end(out);
    for (; begin < end; ++begin) {
      const IdRun run = entries_[begin]->run();
      if (run.count <= kCopiedIds) break;
      ids.append(run.ids, run.count);
    }
  }
}

// Emits a group's ids for a model whose running score continues from word to word. A near-tie has
// an entry with no ids, and is encoded here, in text order, from the running score. Cacheable words
// do not depend on that score, so adding up their scores is deferred until a near-tie needs it.
void TextEncoder::emit_carrying(const WordGroup& group, bool one_word) {
  Buffer<u32>& ids = scratch_.ids;
  const auto has_ids = [&](size_t index) { return entries_[index]->rough_run().count > 0; };
  const auto add_deferred = [&](size_t longest_word) {
    const bool added =
        model_.carry_over({ids.data() + deferred_from_, ids.end()}, longest_word, carry_);
    if (added) deferred_from_ = ids.size();
    return added;
  };
  const auto emit_cacheable = [&](size_t begin, size_t end, size_t longest_word) {
    const size_t first = ids.size();
    emit(begin, end);
    if (model_.can_defer(ids.size() - deferred_from_, carry_) || add_deferred(longest_word))
      return true;
    ids.resize(first);
    add_deferred(0);
    return false;
  };
  for (size_t index = 0, checked_to = 0; index < group.size; ++index) {
    if (!one_word) reset_carry();
    if (one_word && index >= checked_to) {
      for (checked_to = index; checked_to < group.size && has_ids(checked_to);) ++checked_to;
      if (emit_cacheable(index, checked_to, WordLog::kLongest)) index = checked_to;
      if (index == group.size) return;
    }
    const Word word = group.word(index);
    if (has_ids(index) && emit_cacheable(index, index + 1, word.size())) continue;
    add_deferred(0);
    carries_[index] = carry_;
    const size_t first = ids.size();
    model_.encode_exact({word, parsing_.allowed, ids, nullptr, carry_}, scratch_.model);
    deferred_from_ = ids.size();
    // The ids are already in the output. Computing offsets needs only their number.
    set_ids(index, {nullptr, static_cast<u32>(ids.size() - first)});
  }
}

void TextEncoder::update_cache() {
  for (size_t index = 0; index < missed_words_.size(); ++index) {
    const Word word = missed_words_[index];
    const auto [start, count, cacheable] = found_[index];
    if (!cacheable || !WordCache::is_worth_keeping(bytes_of(word), word.size())) continue;
    cache_.keep(bytes_of(word), static_cast<u32>(word.size()),
                {scratch_.missed_ids.data() + start, count});
  }
  engine_.renew_cache(cache_);
}

}  // namespace piecemill
