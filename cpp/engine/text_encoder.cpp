#include "engine/text_encoder.hpp"

namespace piecemill {

bool TextEncoder::encode(const Source& source, size_t begin, size_t end, size_t enough) {
  // Small enough that every stage's copy of a chunk stays in the first two caches.
  constexpr size_t kChunk = 6000;
  constexpr size_t kSmallestChunk = 48;
  const size_t first = scratch_.ids.size();
  for (size_t at = begin; at < end;) {
    const size_t have = scratch_.ids.size() - first;
    if (have > 0)
      scratch_.units_per_id = static_cast<double>(at - begin) / static_cast<double>(have);
    if (have >= enough) return false;
    size_t size = kChunk;
    if (enough - have < kChunk) {
      // Aim at what is still needed, by the rate so far, or at first by that of the last text.
      const size_t needed =
          (have == 0 ? at - begin : 0) +
          static_cast<size_t>(static_cast<double>(enough - have) *
                              std::min(scratch_.units_per_id, have == 0 ? 4.0 : 64.0));
      size = std::clamp(needed + (needed / 16), kSmallestChunk, kChunk);
    }
    const size_t stop = end - at <= size + (size / 4)
                            ? end
                            : std::min(end, engine_.pipeline().next_cut(source, at + size));
    if (at > begin) checkpoint();
    encode_chunk(source, at, stop);
    at = stop;
  }
  return true;
}

void TextEncoder::added_token(u32 id, Text matched, bool in_words) {
  scratch_.ids.push(id);
  if (!aligned_) return;
  const u32 start = origin::start(matched.origins[0]);
  scratch_.marks.push({start, origin::end(matched.origins[matched.size - 1]), next_word_++});
  std::string surface;
  (in_words ? model_.vocab().spelling : Spelling()).respell(matched.view(), surface);
  if (!engine_.trims().empty()) scratch_.blanks.push(engine_.blanks_in(surface));
  if (surfaces_ != nullptr) surfaces_->emplace_back(scratch_.ids.size() - 1, std::move(surface));
  after_added_ = true;
}

void TextEncoder::words(Text text, const Cuts& cuts, bool one_word, bool opens) {
  if (one_word && !opens && !after_added_ && next_word_ > 0) --next_word_;
  after_added_ = false;
  if (opens) carry_ = 0;
  carried_to_ = text.view().data() + cuts.starts[0];
  const bool carries = model_.carries();
  for (size_t at = 0; at < cuts.size(); at += kGroupWords) {
    if (at > 0) checkpoint();
    const WordGroup group{text.data, &cuts.starts[at], &cuts.ends[at],
                          std::min(kGroupWords, cuts.size() - at)};
    if (aligned_) std::fill_n(carries_, group.size, 0);
    const size_t missed =
        kernels().probe(group.text, group.starts, group.ends, group.size, cache_, runs_, missed_);
    const size_t unknown = missed > 0 ? search_log(group, missed) : 0;
    if (unknown > 0) run_model(group, unknown);
    carries ? emit_carrying(group, one_word) : emit(0, group.size);
    if (aligned_) align(text, group, one_word);
    // Last, because it overwrites what the runs point to.
    remember(unknown);
  }
  next_word_ += u32{one_word};
}

size_t TextEncoder::search_log(const WordGroup& group, size_t missed) {
  u16 sought[kGroupWords];
  size_t count = 0;
  size_t unknown = 0;
  for (size_t miss = 0; miss < missed; ++miss) {
    const Word word = group.word(missed_[miss]);
    const bool worthwhile =
        choose<u8>(word.size() > WordCache::kShortBytes,
                   WordCache::is_worth_keeping(bytes_of(word), word.size()), 0) != 0;
    sought[count] = unknown_[unknown] = static_cast<u16>(miss);
    count += size_t{worthwhile};
    unknown += size_t{!worthwhile};
  }

  for (const u16 miss : std::span(sought, count)) {
    const Word word = group.word(missed_[miss]);
    cache_.prefetch_index(hashes_[miss] = hash_bytes(bytes_of(word), word.size()));
  }
  u32 places[kGroupWords];
  for (size_t at = 0; at < count; ++at) places[at] = cache_.locate(hashes_[sought[at]]);

  for (size_t at = 0; at < count; ++at) {
    const u16 index = missed_[sought[at]];
    const Word word = group.word(index);
    const IdRun run = runs_[index] =
        cache_.read(places[at], bytes_of(word), static_cast<u32>(word.size()));
    unknown_[unknown] = sought[at];
    unknown += size_t{run.ids == nullptr};
  }
  return unknown;
}

void TextEncoder::run_model(const WordGroup& group, size_t unknown) {
  Word* const words = scratch_.missed_words.resize(unknown);
  for (size_t index = 0; index < unknown; ++index)
    words[index] = group.word(missed_[unknown_[index]]);
  Buffer<u32>& ids = scratch_.missed_ids;
  ids.resize(0);
  model_.encode_many({words, unknown}, scratch_.model, ids, found_);
  const bool carries = model_.carries();
  u16 unsettled[kGroupWords];
  size_t count = 0;
  for (size_t index = 0; index < unknown && !carries; ++index) {
    unsettled[count] = static_cast<u16>(index);
    count += size_t{!found_[index].settled};
  }
  if (count > 1)
    std::ranges::sort(unsettled, unsettled + count, {}, [&](u16 index) { return unknown_[index]; });
  for (const u16 index : std::span(unsettled, count)) {
    if (model_.takes_parts()) carry_to(words[index]);
    carries_[missed_[unknown_[index]]] = carry_;
    const auto start = static_cast<u32>(ids.size());
    const bool universal =
        model_.encode_exact({words[index], parsing_.permit, ids, nullptr, carry_}, scratch_.model);
    found_[index] = {start, static_cast<u32>(ids.size()) - start, universal};
    carried_to_ = words[index].data() + words[index].size();
  }
  for (size_t index = 0; index < unknown; ++index) {
    const Found& found = found_[index];
    const bool in_turn = carries && !found.settled;
    runs_[missed_[unknown_[index]]] = {in_turn ? nullptr : ids.data() + found.start, found.count};
  }
}

// A part whose best path is a close call needs the sum of the parts before it in its word.
void TextEncoder::carry_to(Word word) {
  const char* const part = &word.front();
  const char* start = part;
  while (start > carried_to_ && *start != ' ') --start;
  if (*start == ' ') carry_ = 0;
  if (start == part) return;
  scratch_.row.clear();
  model_.encode_exact({Word(start, part), parsing_.permit, scratch_.row, nullptr, carry_},
                      scratch_.model);
}

void TextEncoder::emit(size_t begin, size_t end) {
  constexpr size_t kCopied = 8;
  Buffer<u32>& ids = scratch_.ids;
  u32* out = ids.room((end - begin) * kCopied);
  for (size_t index = begin; index < end; ++index) {
    const IdRun run = runs_[index];
    if (run.count > kCopied) [[unlikely]] {
      ids.set_end(out);
      out = ids.room(run.count + ((end - index) * kCopied));
      std::memcpy(out, run.ids, run.count * sizeof(u32));
    } else {
      std::memcpy(out, run.ids, kCopied * sizeof(u32));
    }
    out += run.count;
  }
  ids.set_end(out);
}

// Where sums run on, a word whose best path is a close call is encoded in its turn, from the sum
// so far. The others' ids are sure, and only their scores are added.
void TextEncoder::emit_carrying(const WordGroup& group, bool one_word) {
  Buffer<u32>& ids = scratch_.ids;
  const auto emit_sure = [&](size_t begin, size_t end, size_t reach) {
    const size_t first = ids.size();
    emit(begin, end);
    if (model_.carry_over({ids.data() + first, ids.end()}, reach, carry_)) return true;
    ids.resize(first);
    return false;
  };
  for (size_t index = 0, checked_to = 0; index < group.size; ++index) {
    if (!one_word) carry_ = 0;
    if (one_word && index >= checked_to) {
      for (checked_to = index; checked_to < group.size && runs_[checked_to].ids != nullptr;)
        ++checked_to;
      if (emit_sure(index, checked_to, WordCache::kLongestWord)) index = checked_to;
      if (index == group.size) return;
    }
    const Word word = group.word(index);
    if (runs_[index].ids != nullptr && emit_sure(index, index + 1, word.size())) continue;
    const size_t first = ids.size();
    const double before = carry_;
    model_.encode_exact({word, parsing_.permit, ids, nullptr, carry_}, scratch_.model);
    runs_[index] = {nullptr, static_cast<u32>(ids.size() - first)};
    carries_[index] = before;
  }
}

void TextEncoder::remember(size_t unknown) {
  for (size_t index = 0; index < unknown; ++index) {
    const Word word = scratch_.missed_words[index];
    if (!found_[index].settled || !WordCache::is_worth_keeping(bytes_of(word), word.size()))
      continue;
    cache_.keep(bytes_of(word), static_cast<u32>(word.size()),
                {scratch_.missed_ids.data() + found_[index].start, found_[index].count});
  }
}

}  // namespace piecemill
