#include "stages/split/pattern_scanner.hpp"

namespace piecemill {
namespace {

using namespace pattern_class;

// `mark_pattern` needs 65 bytes of kSpace past the end. This is rounded up to whole vectors.
constexpr size_t kClassesPastEnd = 80;
// This bit is set in a lowercase ASCII letter, and clear in its capital.
constexpr u8 kSmallLetterBit = 0x20;
constexpr u8 kNotPunctuation = kLetter | kDigit | kSpace;

// Hand-written matchers for the alternatives of the regexes in spec/patterns.py. Each function
// takes the start of a match and returns its end. Past the end of the text, every class is kSpace.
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

  // 's|'t|'re|'ve|'m|'ll|'d, ignoring case except in GPT-2. Returns `at` if there is no match.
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

  // \s*[\r\n]+|\s+(?!\S)|\s+. GPT-2 lacks the first alternative, so its classes have no kNewline.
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

  // o200k's word: capitals and then lowercase letters, where a caseless letter counts as either. If
  // no lowercase letter follows, the regex backtracks to the last caseless one. If there is none of
  // those either, it matches just the capitals.
  size_t cased_word(size_t at) const {
    const size_t capitals_end = run(at, kLetter | kLowercase, kLetter);
    if (is(capitals_end, kLowercase)) return run(capitals_end, kLetter | kCapital, kLetter);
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
    // " ?", punctuation and newlines. In o200k a combining mark (kMark) also counts as punctuation.
    size_t end = at + size_t{text_[at] == ' '};
    if (is(end, kNotPunctuation)) return spaces(at);
    while (!is(end, kNotPunctuation) || is(end, kMark)) ++end;
    while (end < size_ && (is(end, kNewline) || (o200k && text_[end] == '/'))) ++end;
    return end;
  }

  const u8* text_;
  size_t size_;
  const u8* classes_;
  const PatternRules& rules_;
};

bool bit_at(const u64* bits, size_t at) { return ((bits[at / 64] >> (at % 64)) & 1) != 0; }

// Corrects the bits of `starts` around each ambiguous position. The matcher begins at a word start
// that the ambiguity cannot have affected. It matches words until one ends past the ambiguous
// position, at a place where the masks also have a start.
//
//   text       so_it's_ok
//   starts     1.1..111..  from the masks, for GPT-2
//   ambiguous  ......1...
//   matched    .....11...  one word, which ends at a start
//   starts     1.1..1.1..  corrected
void resolve_ambiguities(const Matcher& matcher, const u8* classes, size_t size, u64* starts,
                         const u64* ambiguous) {
  // This position is a word start, and all the bits before it are final.
  size_t resolved_to = 0;
  for (size_t block = 0; block * 64 < size; ++block) {
    for (u64 bits = ambiguous[block]; bits != 0; bits &= bits - 1) {
      const size_t position = (block * 64) + static_cast<size_t>(std::countr_zero(bits));
      if (position < resolved_to) continue;
      size_t at = position;
      // Go back over any whitespace, where the masks only guess, to the start of the previous word.
      while (at > resolved_to && (classes[at - 1] & kSpace) != 0) --at;
      if (at > resolved_to) --at;
      while (at > resolved_to && !bit_at(starts, at)) --at;
      while (at < size && (at <= position || !bit_at(starts, at))) {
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
  // Two bitmaps: the word starts, and then the ambiguous positions.
  u64* const marks = scratch.bits.resize(blocks * 2);
  bool any_ambiguous =
      simd.mark_pattern(piece.data, classes, piece.size, rules_, marks, marks + blocks);
  // The masks do not implement \s+\z, so whitespace at the end of the text is ambiguous.
  if (const size_t last = piece.size - 1;
      rules_.whole_last_space && (classes[last] & kSpace) != 0) {
    marks[blocks + (last / 64)] |= u64{1} << (last % 64);
    any_ambiguous = true;
  }
  if (any_ambiguous) {
    resolve_ambiguities(Matcher(piece, classes, rules_), classes, piece.size, marks,
                        marks + blocks);
  }
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    u32* const last = simd.list_bits(marks, blocks, base, starts);
    *std::copy(starts + 1, last, ends) = base + piece.size;
    return static_cast<size_t>(last - starts);
  });
}

// In all these regexes, a word ends before a space that follows non-whitespace, and at the end of a
// run of letters or digits.
bool PatternScanner::can_cut(CutPoint& cut_point) const {
  const u8 before = classes_[cut_point[1]];
  const u8 after = classes_[cut_point[2]];
  if (cut_point[2] == ' ') return (before & kSpace) == 0;
  if ((before & kDigit) != 0) return (after & kDigit) == 0;
  // Exceptions: a combining mark may belong to punctuation, and an apostrophe may continue a word.
  return (before & (kLetter | kMark)) == kLetter && (after & kLetter) == 0 && cut_point[2] != '\'';
}

}  // namespace piecemill
