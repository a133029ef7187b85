#include "engine/pipeline.hpp"

#include "base/interrupt.hpp"

namespace piecemill {
namespace {

const Parsing kNoSpecials;
// Only a text with no cut points gives a chunk this long. Each pass over such a chunk is slow
// enough to need its own check for Ctrl-C.
constexpr size_t kLongText = 65536;

// Copies a chunk into a buffer as UTF-8.
Text read(const Chunk& chunk, u32* next_origin, TextBuffer& out) {
  const Kernels& simd = kernels();
  const size_t size = chunk.end - chunk.begin;
  const Source::Form form = chunk.source.form;
  const u8* const bytes = static_cast<const u8*>(chunk.source.data) + chunk.begin;
  chunk.source.prefetch_range(chunk.begin, chunk.end);
  out.reset(next_origin != nullptr);
  u8* const start =
      out.bytes.room(form == Source::kAscii || form == Source::kUtf8 ? size : size * 4);
  u8* end = nullptr;
  if (form == Source::kLatin1) {
    end = simd.from_latin1(bytes, size, start);
  } else if (form == Source::kUcs2) {
    end = simd.from_ucs2(static_cast<const u16*>(chunk.source.data) + chunk.begin, size, start);
  } else if (form == Source::kUcs4) {
    end = simd.from_ucs4(static_cast<const u32*>(chunk.source.data) + chunk.begin, size, start);
  } else {
    end = std::copy_n(bytes, size, start);
    if (form == Source::kUtf8 && !simd.is_utf8(start, size)) end = nullptr;
  }
  if (end == nullptr) throw MalformedText();
  out.bytes.set_end(end);
  if (next_origin != nullptr) {
    u32* const origins = out.origins.resize(out.bytes.size());
    *next_origin = simd.number_characters(start, out.bytes.size(), *next_origin, origins);
  }
  return out.text();
}

// Returns the character at `at` and its number of code units. Malformed text gives a value that
// fails `utf8::is_character`.
std::pair<u32, size_t> character_at(const Source& source, size_t at) {
  constexpr u32 kNone = utf8::kCodePoints;
  if (source.form == Source::kUcs2) return {static_cast<const u16*>(source.data)[at], 1};
  if (source.form == Source::kUcs4)
    return {std::min(static_cast<const u32*>(source.data)[at], kNone), 1};
  const u8* const bytes = static_cast<const u8*>(source.data) + at;
  if (source.form != Source::kUtf8) return {*bytes, 1};
  const size_t length = utf8::valid_length(bytes, source.size - at);
  return {length > 0 ? utf8::peek(bytes) : kNone, std::max<size_t>(length, 1)};
}

// Finds the added tokens in a text and passes them to the consumer. Calls between(text, place) for
// each stretch of text before, between and after them.
template <class Between>
PIECEMILL_INLINE void cut_out(const AddedMatcher& matcher, Text text, Place place,
                              const Parsing& parsing, Buffer<AddedMatcher::Match>& matches,
                              Consumer& consumer, bool in_words, const Between& between) {
  matcher.find_all(text, parsing, matches);
  const bool unfinished = place.unfinished;
  size_t done = 0;
  for (size_t index = 0;; ++index) {
    const size_t start = index < matches.size() ? matches[index].start : text.size;
    if (done < start) {
      place.origin = text.origins != nullptr ? text.origins[done] : 0;
      place.unfinished = unfinished && index == matches.size();
      between(text.slice(done, start), place);
    }
    if (index == matches.size()) return;
    if (index % kLongText == kLongText - 1) checkpoint();
    done = matches[index].end;
    consumer.added_token(matcher.id(matches[index]), text.slice(start, done), in_words);
    place = {};
  }
}

// Applies a rewrite into whichever of two buffers does not hold the text.
Text rewrite(const Rewrite& step, Text text, Place place, TextBuffer (&buffers)[2],
             StageScratch& scratch) {
  TextBuffer& out = buffers[buffers[0].holds(text) ? 1 : 0];
  out.reset(text.origins != nullptr);
  if (text.size > kLongText) checkpoint();
  return step.apply(text, place, out, scratch);
}

}  // namespace

// Returns the first step that splits, if all the stages before it allow a cut here, or else null.
// Later steps see one word at a time, so a cut between words cannot affect them.
const Pipeline::Step* Pipeline::first_splitter(CutPoint& cut_point) const {
  if (!parts_.raw_tokens.can_cut(cut_point[1], cut_point[2])) return nullptr;
  for (const auto& normalizer : parts_.normalizers) {
    if (!normalizer->can_cut(cut_point)) return nullptr;
  }
  if (!parts_.normalized_tokens.can_cut(cut_point[1], cut_point[2])) return nullptr;
  for (const Step& step : parts_.steps) {
    if (step.splitter) return &step;
    if (!step.rewrite->can_cut(cut_point)) return nullptr;
  }
  return nullptr;
}

size_t Pipeline::search(const Source& source, size_t from, size_t until,
                        const auto& accepts) const {
  // If kStretch code units have no such place, the search skips kStride units ahead.
  constexpr size_t kStretch = 512;
  constexpr size_t kStride = 8192;
  until = std::min<size_t>(until, source.size);
  for (size_t at = from; parts_.allows_chunks && at < until; at += kStride) {
    CutPoint cut_point{};
    size_t starts[2] = {};
    for (size_t good = 0, end = std::min(at + kStretch, until); at < end;) {
      const auto [code, units] = character_at(source, at);
      cut_point = {cut_point[1], cut_point[2], cut_point[3], code};
      starts[0] = std::exchange(starts[1], at);
      at += units;
      good = utf8::is_character(code) ? good + 1 : 0;
      // Most positions are inside an ASCII word, and not worth the cost of `accepts`.
      const bool inside_word = cut_point[1] > ' ' && (cut_point[2] | 0x20) - 'a' < 26;
      if (good >= cut_point.size() && !inside_word && accepts(cut_point)) return starts[0];
    }
  }
  return source.size;
}

size_t Pipeline::next_cut(const Source& source, size_t from, size_t until) const {
  return search(source, from, until, [&](CutPoint cut_point) {
    const Step* const step = first_splitter(cut_point);
    return step != nullptr && step->splitter->can_cut(cut_point);
  });
}

size_t Pipeline::next_stop(const Source& source, size_t from) const {
  const Splitter* const last = parts_.steps.empty() ? nullptr : parts_.steps.back().splitter.get();
  if (last == nullptr || !last->ignores_what_follows()) return source.size;
  return search(source, from, source.size, [&](CutPoint cut_point) {
    return first_splitter(cut_point) == &parts_.steps.back() &&
           parts_.fallback_triggers.can_cut(cut_point[1], cut_point[2]);
  });
}

void Pipeline::walk(const Chunk& chunk, const Parsing& parsing, Consumer& consumer,
                    PipelineScratch& scratch) const {
  // Steps need origins only to recognize the text's first word, which is in the first chunk.
  u32 unwanted = 0;
  const bool for_steps = parts_.needs_origins && chunk.begin == 0 && chunk.next_origin == nullptr;
  const Text raw = read(chunk, for_steps ? &unwanted : chunk.next_origin, scratch.raw);
  const Place start{
      .opens = chunk.begin == 0, .first = chunk.begin == 0, .unfinished = chunk.unfinished};
  const auto split_words = [&](Text text, Place place) { split(text, place, consumer, scratch); };
  const auto normalize = [&](Text text, Place place) {
    for (const auto& step : parts_.normalizers) {
      text = rewrite(*step, text, place, scratch.normalized, scratch.stage);
    }
    cut_out(parts_.normalized_tokens, text, place, parsing, scratch.matches[1], consumer,
            parts_.unmarks_spaces, split_words);
  };
  cut_out(parts_.raw_tokens, raw, start, parsing, scratch.matches[0], consumer, false, normalize);
}

void Pipeline::split(Text text, Place place, Consumer& consumer, PipelineScratch& scratch) const {
  parts_.fallback_triggers.find_all(text, kNoSpecials, scratch.matches[2]);
  const bool needs_fallback = !scratch.matches[2].empty();
  Cuts* cuts = scratch.cuts;
  Cuts* next = cuts + 1;
  bool is_cut = false;
  bool one_word = true;
  for (const Step& step : needs_fallback ? parts_.fallback_steps : parts_.steps) {
    if (!is_cut && step.rewrite) {
      text = rewrite(*step.rewrite, text, place, scratch.split, scratch.stage);
      continue;
    }
    if (text.size == 0) return;
    if (text.size > kLongText) checkpoint();
    next->clear();
    if (!is_cut) {
      step.splitter->split(text, 0, *next, scratch.stage);
    } else if (step.splitter) {
      for (size_t word = 0; word < cuts->size(); ++word) {
        const u32 base = cuts->starts[word];
        if (word % kLongText == kLongText - 1) checkpoint();
        step.splitter->split(text.slice(base, cuts->ends[word]), base, *next, scratch.stage);
      }
    } else {
      TextBuffer& out = scratch.split[scratch.split[0].holds(text) ? 1 : 0];
      out.reset(text.origins != nullptr);
      for (size_t word = 0; word < cuts->size(); ++word) {
        const Text piece = text.slice(cuts->starts[word], cuts->ends[word]);
        const size_t start = out.bytes.size();
        scratch.piece.reset(text.origins != nullptr);
        out.append(step.rewrite->apply(piece, {}, scratch.piece, scratch.stage));
        next->push(start, out.bytes.size());
      }
      text = out.text();
    }
    one_word &= !step.splitter || step.splitter->keeps_word_whole();
    is_cut = true;
    std::swap(cuts, next);
  }
  if (!is_cut) {
    cuts->clear();
    cuts->push(0, text.size);
  }
  if (place.unfinished && cuts->size() > 0) {
    const u32 start = cuts->starts.back();
    const size_t size = consumer.settled_size(text.slice(start, cuts->pop()).view());
    cuts->push(start, start + size);
  }
  if (cuts->size() > 0) consumer.words(text, *cuts, one_word, place.opens);
}

}  // namespace piecemill
