#include "stages/split/pattern_scanner.hpp"

namespace piecemill {
namespace {

using namespace pattern_class;

// `mark_pattern` needs kSpace in the 65 classes past the end; this is that in whole vectors.
constexpr size_t kClassesPastEnd = 80;
// Set in a small ASCII letter, and clear in its capital.
constexpr u8 kSmallLetterBit = 0x20;
constexpr u8 kNotPunctuation = kLetter | kDigit | kSpace;

// The alternatives of the patterns in spec/patterns.py, written out. Each function takes where a
// match starts and returns where it ends. Past the end every class is kSpace.
class Matcher {
 public:
  Matcher(Text text, const u8* classes, const PatternRules& rules)
      : text_(text.data), size_(text.size), classes_(classes), rules_(rules) {}

  // Where the word that starts at `at` ends.
  size_t word_end(size_t at) const {
    return rules_.family == PatternFamily::kGpt2 ? gpt2(at) : cl100k_or_o200k(at);
  }

 private:
  bool is(size_t at, u8 bits) const { return (classes_[at] & bits) != 0; }
  size_t next(size_t at) const { return at + utf8::length_from_lead(text_[at]); }

  // Skips characters whose class, under `mask`, is `value`.
  size_t run(size_t at, u8 mask, u8 value) const {
    while (at < size_ && (classes_[at] & mask) == value) ++at;
    return at;
  }

  // 's|'t|'re|'ve|'m|'ll|'d, in either case but for GPT-2. Returns `at` if there is none.
  size_t contraction(size_t at) const {
    if (!rules_.contractions || at + 1 >= size_ || text_[at] != '\'') return at;
    const u8 fold = rules_.family == PatternFamily::kGpt2 ? 0 : kSmallLetterBit;
    const u8 one = text_[at + 1] | fold;
    const u8 two = at + 2 < size_ ? text_[at + 2] | fold : 0;
    if (one == 's' || one == 't' || one == 'm' || one == 'd') return at + 2;
    const bool pair = ((one == 'r' || one == 'v') && two == 'e') || (one == 'l' && two == 'l');
    return pair || (rules_.long_s && utf8::peek(text_ + at + 1) == U'ſ') ? at + 3 : at;
  }

  size_t digits(size_t at) const {
    if (rules_.digits == 0) return run(at, kDigit, kDigit);
    for (u32 taken = 0; taken < rules_.digits && is(at, kDigit); ++taken) at = next(at);
    return at;
  }

  // \s*[\r\n]+|\s+(?!\S)|\s+. GPT-2 lacks the first, so its classes have no kNewline.
  size_t spaces(size_t at) const {
    const size_t end = run(at, kSpace, kSpace);
    if (end == size_ && rules_.whole_last_space) return end;
    for (size_t after = end; after > at; --after) {
      if (is(after - 1, kNewline)) return after;
    }
    if (end == size_) return end;
    const size_t last = utf8::previous(text_, end);
    return last > at ? last : end;
  }

  // A contraction, or " ?" and a run of one class, or whitespace.
  size_t gpt2(size_t at) const {
    if (const size_t end = contraction(at); end > at) return end;
    const size_t body = at + size_t{text_[at] == ' ' && !is(at + 1, kSpace)};
    if (is(body, kLetter)) return run(body, kLetter, kLetter);
    if (is(body, kDigit)) return digits(body);
    return is(body, kSpace) ? spaces(at) : run(body, kNotPunctuation, 0);
  }

  // Capitals then small letters, where caseless ones count as either. With no small letter to
  // follow, the regex backs up to the last caseless one, and failing that takes the capitals.
  size_t cased_word(size_t at) const {
    const size_t capitals_end = run(at, kLetter | kSmall, kLetter);
    if (is(capitals_end, kSmall)) return run(capitals_end, kLetter | kCapital, kLetter);
    for (size_t end = capitals_end; end > at; --end) {
      if (!is(end - 1, kCapital)) return end;
    }
    return capitals_end;
  }

  size_t cl100k_or_o200k(size_t at) const {
    const bool o200k = rules_.family == PatternFamily::kO200k;
    if (const size_t end = o200k ? at : contraction(at); end > at) return end;
    if (is(at, kDigit)) return digits(at);
    // [^\r\n\p{L}\p{N}]? and letters.
    const size_t letters = is(at, kLetter | kNewline) ? at : next(at);
    if (is(letters, kLetter)) {
      return o200k ? contraction(cased_word(letters)) : run(letters, kLetter, kLetter);
    }
    // " ?", punctuation and newlines. To o200k a mark (kOdd) is punctuation too.
    size_t end = at + size_t{text_[at] == ' '};
    if (is(end, kNotPunctuation)) return spaces(at);
    while (!is(end, kNotPunctuation) || is(end, kOdd)) ++end;
    while (end < size_ && (is(end, kNewline) || (o200k && text_[end] == '/'))) ++end;
    return end;
  }

  const u8* text_;
  size_t size_;
  const u8* classes_;
  const PatternRules& rules_;
};

bool bit_at(const u64* bits, size_t at) { return ((bits[at / 64] >> (at % 64)) & 1) != 0; }

// Corrects `starts` round each doubt. The matcher begins at a start that the doubt cannot have
// spoiled, and reads words until one ends, past the doubt, where the masks have a start too.
//
//   text    so_it's_ok
//   starts  1.1..111..  from the masks, for GPT-2
//   doubts  ......1...
//   read    .....11...  one word, which ends at a start
//   starts  1.1..1.1..
void resolve_ambiguities(const Matcher& matcher, const u8* classes, size_t size, u64* starts,
                         const u64* ambiguous) {
  // Starts before this are final, and it is one itself.
  size_t resolved_to = 0;
  for (size_t block = 0; block * 64 < size; ++block) {
    for (u64 bits = ambiguous[block]; bits != 0; bits &= bits - 1) {
      const size_t doubt = (block * 64) + static_cast<size_t>(std::countr_zero(bits));
      if (doubt < resolved_to) continue;
      size_t at = doubt;
      // Back over whitespace, whose starts are guesses, and to the start of the word before.
      while (at > resolved_to && (classes[at - 1] & kSpace) != 0) --at;
      if (at > resolved_to) --at;
      while (at > resolved_to && !bit_at(starts, at)) --at;
      while (at < size && (at <= doubt || !bit_at(starts, at))) {
        const size_t end = matcher.word_end(at);
        starts[at / 64] |= u64{1} << (at % 64);
        // Clear the starts inside the word, a block at a time.
        for (++at; at < end; at = std::min(end, (at | 63) + 1)) {
          const u64 past_word = end - at < 64 ? ~u64{0} << (end - at) : 0;
          starts[at / 64] &= ~(~past_word << (at % 64));
        }
      }
      resolved_to = at;
    }
  }
}

}  // namespace

void PatternScanner::split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const {
  if (piece.size == 0) return;
  const Kernels& simd = kernels();
  u8* const classes = scratch.bytes.resize(piece.size);
  simd.classify(piece.data, piece.size, classes_.data(), classes);
  std::memset(classes + piece.size, kSpace, kClassesPastEnd);
  const size_t blocks = (piece.size + 63) / 64;
  // The starts, and after them the doubts.
  u64* const marks = scratch.bits.resize(blocks * 2);
  bool doubtful = simd.mark_pattern(piece.data, classes, piece.size, rules_, marks, marks + blocks);
  // The masks do not know the rule \s+\z, so whitespace at the end is a doubt.
  if (const size_t last = piece.size - 1;
      rules_.whole_last_space && (classes[last] & kSpace) != 0) {
    marks[blocks + (last / 64)] |= u64{1} << (last % 64);
    doubtful = true;
  }
  if (doubtful) {
    resolve_ambiguities(Matcher(piece, classes, rules_), classes, piece.size, marks,
                        marks + blocks);
  }
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    u32* const last = simd.list_bits(marks, blocks, base, starts);
    *std::copy(starts + 1, last, ends) = base + piece.size;
    return static_cast<size_t>(last - starts);
  });
}

// In every family a word ends before a blank that follows no whitespace, and after a last letter
// or digit.
bool PatternScanner::can_cut(CutPoint& cut_point) const {
  const u8 before = classes_[cut_point[1]];
  const u8 after = classes_[cut_point[2]];
  if (cut_point[2] == ' ') return (before & kSpace) == 0;
  if ((before & kDigit) != 0) return (after & kDigit) == 0;
  // A mark may be part of a run of punctuation, and an apostrophe of the word before.
  return (before & (kLetter | kOdd)) == kLetter && (after & kLetter) == 0 && cut_point[2] != '\'';
}

}  // namespace piecemill
