// Word starts of the known split patterns, by mask arithmetic. Part of generic.hpp.
//
// A regex finds words from left to right, but whether a word starts at a byte nearly always shows
// in the bytes next to it. So each alternative of a pattern (see spec/patterns.py) becomes a rule
// on masks, in which all the bytes of a character have its class. Where a rule would have to count
// or look far, it sets a doubt. The starts near a doubt may be wrong, and the scalar matcher in
// stages/split/pattern_scanner.cpp reads those words again.
//
// In the drawings _ is a space and $ a newline. `was_x` is x moved on by one byte, `other` is
// punctuation, a blank is U+0020 and a space is any whitespace.

struct Marks {
  u64 starts;
  u64 ambiguous;
};

template <PatternFamily kFamily>
class PatternMarker {
 public:
  explicit PatternMarker(const PatternRules& rules) : rules_(rules) {}

  PIECEMILL_INLINE Marks operator()(const u8* text, const u8* classes) {
    using namespace pattern_class;
    const Block bytes = Block::load(text);
    const Block block = Block::load(classes);
    const u64 letter = block.has<kLetter>();
    const u64 digit = block.has<kDigit>();
    const u64 space = block.has<kSpace>();
    const u64 other = ~(letter | digit | space);
    const u64 continuation = bytes.continuations();
    const u64 was_letter = after_letter_(letter);
    const u64 was_other = after_other_(other);
    const u64 was_blank = after_blank_(bytes.equal(' '));
    // \s+(?!\S) leaves the last space before a word to open that word, or to stand alone.
    // Whitespace before the end of the text stays whole.
    const u64 next_block_is_no_word = u64{(classes[64] & kSpace) != 0} << 63;
    const u64 last_space = space & ~((space >> 1) | next_block_is_no_word);
    // A run of punctuation starts a word, unless the blank before it does.
    const u64 other_start = other & ~was_other & ~was_blank;
    const u64 quote = bytes.equal('\'');

    // `last_space` is the last byte of a character, which is no start if it has several.
    Marks marks{other_start, space & continuation};
    u64 digit_start = digit & ~after_digit_(digit);
    if (rules_.digits == 1) {
      digit_start = digit & ~continuation;
    } else if (rules_.digits != 0) {
      // A run is cut in threes: a start gives the next wherever three bytes on is a fourth ASCII
      // digit in a row. Other digits have several bytes, and a fourth byte with one is a doubt.
      //
      //   text         12_1234567
      //   fourth       ......1111
      //   digit_start  1..1..1..1
      const u64 fourth = fourth_in_a_row(digit & ~bytes.high(), last_ascii_digits_);
      marks.ambiguous |= fourth_in_a_row(digit, last_digits_) & ~fourth;
      for (u64 next = (digit_start << 3) | (last_digit_starts_ >> 61); (next &= fourth) != 0;) {
        digit_start |= std::exchange(next, next << 3);
      }
      last_digit_starts_ = digit_start;
    }

    // GPT-2: a run of one class is a word, with the blank before it. A letter after an apostrophe
    // that starts a word may be a contraction.
    //
    //   text         Go___to_(a1),_it's_42
    //   word_start   1........11......1...
    //   other_start  ...........1....1....
    //   first space  ..1....1.....1....1..
    //   last_space   ....1..1.....1....1..
    //   starts       1.1.1..1.111.1..111..
    //   doubts       .................1...  the matcher joins ' and s
    if constexpr (kFamily == PatternFamily::kGpt2) {
      const u64 word_start = ((letter & ~was_letter) | digit_start) & ~was_blank;
      marks.starts |= word_start | (space & ~after_space_(space)) | last_space;
      marks.ambiguous |= contractions(after_quote_(quote & marks.starts), bytes);
      return marks;
    }

    // The other families: punctuation keeps the newlines after it, and the remaining, loose
    // whitespace is cut after its last newline. Each indent is taken to follow the last one, and
    // an indent that runs into another newline is a doubt.
    //
    //   text                    if:$$__a_$__b_$_$c
    //   kept                    ...11.............
    //   loose                   .....11.1111.1111.
    //   first loose             .....1..1....1....
    //   last_space & same_line  ......1....1......
    //   indent                  .....1....1....1..
    //   doubts                  ................1.  the matcher makes _$_$ one word
    const u64 newline = block.has<kNewline>();
    const u64 same_line = space & ~newline;
    const u64 kept = newline & ~newlines_(newline, newline & was_other);
    const u64 loose = space & ~kept;
    const u64 indent = same_line & after_newline_(newline);
    marks.starts |=
        digit_start | (loose & ~after_space_(loose)) | (last_space & same_line) | indent;
    marks.ambiguous |= indents_(same_line, indent) & newline;

    // One character that starts a word and is no newline or digit may open a run of letters,
    // whose first letter is then no start.
    //
    //   text           a_b.c_(d--e$f
    //   other_start    ...1....1....  ( is in the word of the blank before it
    //   prefixed       ..1.1.1..1...
    //   letter starts  1......1..1.1
    //   starts         11.1.1.11.111
    //
    // The flood steps over the rest of an opening character of several bytes.
    const u64 prefixed = after_same_line_(same_line) |
                         (prefixes_(continuation, after_prefix_(other_start)) & ~continuation);
    marks.starts |= letter & ~was_letter & ~prefixed;

    if constexpr (kFamily == PatternFamily::kCl100k) {
      // A contraction is a word of its own, so "'sam" is "'s" and "am".
      marks.ambiguous |= contractions(after_quote_(quote & other_start), bytes);
    } else if constexpr (kFamily == PatternFamily::kO200k) {
      // A capital after a small letter starts a word:
      //
      //   text     getHTTPBody
      //   small    111.....111
      //   capital  ...11111...
      //   starts   1..1.......
      const u64 capital = block.has<kCapital>();
      const u64 small = block.has<kSmall>();
      marks.starts |= capital & after_small_(small);
      // The doubts: a caseless letter counts as either case; a mark is both a letter and
      // punctuation; a contraction stays on its word; punctuation keeps "/" among its newlines.
      marks.ambiguous |= capital & after_caseless_(letter & ~capital & ~small);
      marks.ambiguous |= block.has<kOdd>() & was_other;
      marks.ambiguous |= contractions(quote & was_letter, Block::load(text + 1));
      marks.ambiguous |= bytes.equal('/') & after_kept_(kept);
    }
    return marks;
  }

 private:
  PIECEMILL_INLINE static u64 fourth_in_a_row(u64 mask, u64& last_block) {
    const u64 last = std::exchange(last_block, mask);
    const auto back = [&](int by) { return (mask << by) | (last >> (64 - by)); };
    return mask & back(1) & back(2) & back(3);
  }

  // Those of the places at which `bytes` could go on from an apostrophe. In code most could not.
  PIECEMILL_INLINE static u64 contractions(u64 places, const Block& bytes) {
    static constexpr ByteSet kOpeners = ByteSet::of("stmdrvlSTMDRVL\xC5");  // C5 opens "ſ".
    return places & bytes.in(kOpeners);
  }

  PatternRules rules_;
  // What each rule remembers of the block before.
  u64 last_digits_ = 0, last_ascii_digits_ = 0, last_digit_starts_ = 0;
  Previous after_digit_;
  Previous after_letter_, after_other_, after_blank_, after_space_, after_quote_;
  Previous after_newline_, after_same_line_, after_prefix_, after_small_, after_caseless_;
  Previous after_kept_;
  Flood newlines_, indents_, prefixes_;
};

template <PatternFamily kFamily>
bool mark_family(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                 u64* starts, u64* ambiguous) {
  PatternMarker<kFamily> marker(rules);
  u64 any = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Marks marks = marker(text + at, classes + at);
    starts[at / 64] = marks.starts & within(at, size);
    any |= ambiguous[at / 64] = marks.ambiguous & within(at, size);
  }
  starts[0] |= 1;
  return any != 0;
}

bool mark_pattern(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                  u64* starts, u64* ambiguous) {
  constexpr decltype(&mark_pattern) kByFamily[] = {mark_family<PatternFamily::kGpt2>,
                                                   mark_family<PatternFamily::kCl100k>,
                                                   mark_family<PatternFamily::kO200k>};
  return kByFamily[static_cast<size_t>(rules.family)](text, classes, size, rules, starts,
                                                      ambiguous);
}
