// Finds where words start under the GPT-2, cl100k and o200k pre-tokenizer regexes, using bit masks
// instead of a regex engine. Part of generic.hpp.
//
// A regex finds words from left to right, but the neighbouring bytes nearly always decide whether a
// word starts at a byte. So each alternative of a regex (see spec/patterns.py) becomes a rule on
// masks, in which all the bytes of a character have that character's class. Where a rule would have
// to count or look far ahead, it marks the position as ambiguous. Starts near such a position may
// be wrong, so the scalar matcher in stages/split/pattern_scanner.cpp scans those words again.
//
// In the diagrams, _ is a space and $ is a newline. In names, `was_x` means that the previous byte
// is x, `other` is punctuation, `blank` is U+0020 and `space` is any whitespace.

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
    // \s+(?!\S) leaves out the last space before a word, which then starts that word or stands
    // alone. Whitespace at the end of the text stays in one piece.
    const u64 next_block_is_no_word = u64{(classes[64] & kSpace) != 0} << 63;
    const u64 last_space = space & ~((space >> 1) | next_block_is_no_word);
    // A run of punctuation starts a word, unless the blank before it does.
    const u64 other_start = other & ~was_other & ~was_blank;
    const u64 quote = bytes.equal('\'');

    // `last_space` marks a character's last byte, which is not a valid start if the character has
    // several bytes. So multi-byte whitespace is ambiguous.
    Marks marks{other_start, space & continuation};
    u64 digit_start = digit & ~after_digit_(digit);
    if (rules_.digits == 1) {
      digit_start = digit & ~continuation;
    } else if (rules_.digits != 0) {
      // Digits are cut into groups of three: there is another start three bytes after a start if
      // that byte is the fourth ASCII digit in a row. Other digits have several bytes, so four
      // bytes of digits in a row that are not all ASCII are ambiguous.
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

    // GPT-2: a run of one class is a word, together with the blank before it. If an apostrophe
    // starts a word, the letter after it may be part of a contraction, and so is ambiguous.
    //
    //   text         Go___to_(a1),_it's_42
    //   word_start   1........11......1...
    //   other_start  ...........1....1....
    //   first space  ..1....1.....1....1..
    //   last_space   ....1..1.....1....1..
    //   starts       1.1.1..1.111.1..111..
    //   ambiguous    .................1...  the matcher joins ' and s
    if constexpr (kFamily == PatternFamily::kGpt2) {
      const u64 word_start = ((letter & ~was_letter) | digit_start) & ~was_blank;
      marks.starts |= word_start | (space & ~after_space_(space)) | last_space;
      marks.ambiguous |= contractions(after_quote_(quote & marks.starts), bytes);
      return marks;
    }

    // cl100k and o200k: punctuation keeps the newlines after it (`kept`). The remaining whitespace
    // (`loose`) is cut after its last newline. The masks assume that every indent follows that last
    // newline, so an indent that runs into another newline is ambiguous.
    //
    //   text                    if:$$__a_$__b_$_$c
    //   kept                    ...11.............
    //   loose                   .....11.1111.1111.
    //   first loose             .....1..1....1....
    //   last_space & same_line  ......1....1......
    //   indent                  .....1....1....1..
    //   ambiguous               ................1.  the matcher makes _$_$ one word
    const u64 newline = block.has<kNewline>();
    const u64 same_line = space & ~newline;
    const u64 kept = newline & ~newlines_(newline, newline & was_other);
    const u64 loose = space & ~kept;
    const u64 indent = same_line & after_newline_(newline);
    marks.starts |=
        digit_start | (loose & ~after_space_(loose)) | (last_space & same_line) | indent;
    marks.ambiguous |= indents_(same_line, indent) & newline;

    // A run of letters may have one prefix character, which starts the word and is not a newline or
    // a digit. The first letter is then not a start.
    //
    //   text           a_b.c_(d--e$f
    //   other_start    ...1....1....  ( is in the word of the blank before it
    //   prefixed       ..1.1.1..1...
    //   letter starts  1......1..1.1
    //   starts         11.1.1.11.111
    //
    // `prefixes_` skips the continuation bytes of a multi-byte prefix character.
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
      const u64 small = block.has<kLowercase>();
      marks.starts |= capital & after_small_(small);
      // The ambiguous cases: a caseless letter counts as either case; a combining mark is both a
      // letter and punctuation; a contraction stays attached to its word; punctuation keeps any "/"
      // among the newlines after it.
      marks.ambiguous |= capital & after_caseless_(letter & ~capital & ~small);
      marks.ambiguous |= block.has<kMark>() & was_other;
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

  // Keeps the positions in `places` whose byte could follow the apostrophe of a contraction. In
  // source code, most bytes after an apostrophe could not.
  PIECEMILL_INLINE static u64 contractions(u64 places, const Block& bytes) {
    static constexpr ByteSet kOpeners = ByteSet::of("stmdrvlSTMDRVL\xC5");  // C5 starts "ſ".
    return places & bytes.in(kOpeners);
  }

  PatternRules rules_;
  // The state that each rule carries over from the previous block.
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
