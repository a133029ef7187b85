#include "engine/text_encoder.hpp"

namespace piecemill {
namespace {

// Sizes are in the source's code units. A chunk is small enough that every stage's copy of it stays
// in the CPU's L1 and L2 caches.
constexpr size_t kChunk = 6000;
constexpr size_t kSmallestChunk = 48;
constexpr size_t kStopMargin = 256;
// `gather` does not queue a longer text, which has enough cache misses to make a batch by itself.
constexpr size_t kLongestGathered = 1000;
// Caps on the estimated code units per id: before a text has produced any ids, and afterwards.
constexpr double kFirstUnitsPerId = 4;
constexpr double kMostUnitsPerId = 64;

}  // namespace

void TextEncoder::encode(Part& part, size_t wanted) {
  part.complete = encode_from(part, part.begin, wanted);
}

void TextEncoder::encode_end(Part& part, size_t wanted) {
  // Take a quarter more text than the previous text's rate suggests, because too few ids would mean
  // starting again.
  const double rate = std::clamp(scratch_.units_per_id, 1.0, kFirstUnitsPerId * 2) * 1.25;
  const size_t size = kSmallestChunk + static_cast<size_t>(static_cast<double>(wanted) * rate);
  size_t begin = size < part.end ? engine_.pipeline().next_cut(part.source, part.end - size) : 0;
  begin = begin < part.end ? begin : 0;
  encode_from(part, begin, kAllIds);
  part.complete = begin == 0;
  scratch_.units_per_id = static_cast<double>(part.end - begin) / (part.count + 1.0);
}

// Returns whether it reached the part's end.
bool TextEncoder::encode_from(Part& part, size_t begin, size_t wanted) {
  finish();
  first_id_ = scratch_.ids.size();
  next_word_ = next_origin_ = 0;
  reset_carry();
  const Pipeline& pipeline = engine_.pipeline();
  size_t at = begin;
  for (bool unfinished = false; at < part.end;) {
    const size_t have = scratch_.ids.size() - first_id_;
    if (have > 0)
      scratch_.units_per_id = static_cast<double>(at - begin) / static_cast<double>(have);
    if (have >= wanted || unfinished) break;
    // Estimate the text for the ids that are still wanted, using this text's rate so far or, for
    // the first chunk, the previous text's rate.
    size_t needed = part.end;
    if (wanted < part.end) {
      const double rate =
          std::min(scratch_.units_per_id, have == 0 ? kFirstUnitsPerId : kMostUnitsPerId);
      needed = (have == 0 ? at - begin : 0) +
               static_cast<size_t>(static_cast<double>(wanted - have) * rate);
    }
    const size_t size = std::clamp(needed + (needed / 16), kSmallestChunk, kChunk);
    size_t end = part.end;
    if (end - at > size + (size / 4)) {
      // Text without spaces may have no cut point. Encoding cannot go on from a stop, and too few
      // ids would mean starting again, so a stop leaves a wide margin.
      const size_t ample = at + needed + (needed / 2) + kStopMargin;
      const bool may_stop = ample < part.end / 2;
      end = std::min(
          end, pipeline.next_cut(part.source, at + size, may_stop ? ample : part.source.size));
      if (may_stop && end == part.end) {
        end = pipeline.next_stop(part.source, ample);
        unfinished = end < part.end;
        if (!unfinished) end = pipeline.next_cut(part.source, ample);
      }
    }
    if (at > begin) checkpoint();
    encode_chunk(part.source, std::exchange(at, end), end, unfinished);
  }
  close(part);
  return at == part.end;
}

void TextEncoder::close(Part& part) {
  part.first = std::exchange(first_id_, scratch_.ids.size());
  part.count = static_cast<u32>(first_id_ - part.first);
}

void TextEncoder::gather(Part& part) {
  if (part.source.size > kLongestGathered || aligned_ || model_.carries()) {
    encode(part);
    return;
  }
  Gathered& gathered = scratch_.gathered;
  // Flush first if this text might overflow the group. A typical word has about four code units.
  if (gathering_ && gathered.cuts.size() + (part.end / 3) > kGroupWords) finish();
  if (!std::exchange(gathering_, true)) {
    gathered.text.clear();
    gathered.cuts.clear();
    gathered.events.clear();
  }
  if (part.end > 0) encode_chunk(part.source, 0, part.end);
  gathered.events.push({static_cast<u32>(gathered.cuts.size()), 0, &part});
  part.complete = true;
}

void TextEncoder::finish() {
  if (!std::exchange(gathering_, false)) return;
  const Gathered& gathered = scratch_.gathered;
  first_id_ = scratch_.ids.size();
  carried_to_ = reinterpret_cast<const char*>(gathered.text.data());
  const Gathered::Event* event = gathered.events.begin();
  for (size_t first = 0; event != gathered.events.end(); first += kGroupWords) {
    const WordGroup group(gathered.text.data(), gathered.cuts, first);
    look_up(group);
    size_t done = 0;
    for (; event != gathered.events.end() && event->word <= first + group.size; ++event) {
      emit(std::exchange(done, event->word - first), event->word - first);
      event->part != nullptr ? close(*event->part) : scratch_.ids.push(event->id);
    }
    emit(done, group.size);
    update_cache();
  }
}

void TextEncoder::added_token(u32 id, Text matched, bool in_words) {
  if (gathering_) {
    scratch_.gathered.events.push({static_cast<u32>(scratch_.gathered.cuts.size()), id, nullptr});
    return;
  }
  scratch_.ids.push(id);
  reset_carry();
  if (!aligned_) return;
  const u32 start = origin::start(matched.origins[0]);
  scratch_.marks.push({start, origin::end(matched.origins[matched.size - 1]), next_word_++});
  std::string matched_text;
  (in_words ? model_.vocab().spelling : Spelling()).respell(matched.view(), matched_text);
  if (!engine_.trims().empty()) scratch_.blanks.push(engine_.blanks_in(matched_text));
  if (matched_texts_ != nullptr)
    matched_texts_->emplace_back(scratch_.ids.size() - 1, std::move(matched_text));
  after_added_ = true;
}

void TextEncoder::words(Text text, const Cuts& cuts, bool one_word, bool opens) {
  if (gathering_) {
    Gathered& gathered = scratch_.gathered;
    gathered.text.push(Gathered::kBreak);
    const auto base = static_cast<u32>(gathered.text.size());
    gathered.text.append(text.data, text.size);
    gathered.cuts.extend(cuts.size(), [&](u32* starts, u32* ends) {
      const auto moved = [base](u32 at) { return base + at; };
      std::ranges::transform(cuts.starts, starts, moved);
      std::ranges::transform(cuts.ends, ends, moved);
      return cuts.size();
    });
    return;
  }
  if (one_word && !opens && !after_added_ && next_word_ > 0) --next_word_;
  after_added_ = false;
  if (opens) reset_carry();
  carried_to_ = text.view().data() + cuts.starts[0];
  for (size_t first = 0; first < cuts.size(); first += kGroupWords) {
    if (first > 0) checkpoint();
    const WordGroup group(text.data, cuts, first);
    if (aligned_) std::fill_n(carries_, group.size, 0);
    look_up(group);
    model_.carries() ? emit_carrying(group, one_word) : emit(0, group.size);
    if (aligned_) align(text, group, one_word);
    update_cache();
  }
  next_word_ += u32{one_word};
}

}  // namespace piecemill
