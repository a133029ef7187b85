// Word starts of the known split patterns, by mask arithmetic. Part of generic.hpp.
//
// A mask has a bit for each of 64 bytes, and all the bytes of a character have its class. Rules
// that masks express badly are left as doubts for the scalar matcher in stages/pattern_scanner.

struct Marks {
  u64 starts;
  u64 doubts;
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
    const u64 apart = block.has<kApart>();
    const u64 continuation = bytes.continuations();
    const u64 was_letter = after_letter_(letter);
    const u64 was_other = after_other_(other);
    const u64 was_blank = after_blank_(bytes.equal(' '));
    const u64 edge = apart ^ after_apart_(apart);
    // The last space before a word is a word itself, or opens that one.
    const u64 next_ends_run = u64{(classes[64] & (kSpace | kApart)) != 0} << 63;
    const u64 last_space = space & ~(((space | apart) >> 1) | next_ends_run);
    const u64 other_start = other & ~was_other & ~was_blank;
    const u64 quote = bytes.equal('\'');

    Marks marks{other_start | edge, space & continuation};
    u64 digit_start = digit & ~((digit << 1) | (last_digits_ >> 63));
    if (rules_.digits == 1) {
      digit_start = digit & ~continuation;
    } else if (rules_.digits != 0) {
      const auto back = [&](int by) { return (digit << by) | (last_digits_ >> (64 - by)); };
      marks.doubts |= digit & back(1) & back(2) & back(3);
    }
    last_digits_ = digit;

    if constexpr (kFamily == PatternFamily::kGpt2) {
      const u64 word_start = ((letter & ~was_letter) | digit_start) & ~was_blank;
      marks.starts |= word_start | (space & ~after_space_(space)) | last_space;
      marks.doubts |= letter & after_quote_(quote & marks.starts);
      return marks;
    }

    // Punctuation keeps the newlines after it; other whitespace is cut after its last newline.
    const u64 newline = block.has<kNewline>();
    const u64 level = space & ~newline;
    const u64 kept = newline & ~newlines_(newline, newline & was_other & ~edge);
    const u64 loose = space & ~kept;
    const u64 indent = level & after_newline_(newline);
    marks.starts |= digit_start | (loose & ~after_space_(loose)) | (last_space & level) | indent;
    marks.doubts |= indents_(level, indent) & newline;

    // One character that starts a word and is no newline or digit may open a run of letters.
    u64 prefixed = after_level_(level);
    if constexpr (kFamily == PatternFamily::kDeepSeek) {
      const u64 ascii_letter = block.has<kSmall>();
      const u64 sign = other & marks.starts & ~bytes.high();
      const u64 signed_start = ascii_letter & after_prefix_(sign);
      prefixed |= signed_start;
      marks.starts |= after_digit_(digit) & ~digit;
      marks.doubts |= block.has<kOdd>();
      marks.doubts |= prefixes_(ascii_letter, signed_start) & letter & ~ascii_letter;
    } else {
      prefixed |= prefixes_(continuation, after_prefix_(other_start)) & ~continuation;
    }
    marks.starts |= letter & ~was_letter & ~prefixed;

    if constexpr (kFamily == PatternFamily::kCl100k) {
      marks.doubts |= letter & after_quote_(quote & other_start);
    } else if constexpr (kFamily == PatternFamily::kO200k) {
      const u64 capital = block.has<kCapital>();
      const u64 small = block.has<kSmall>();
      marks.starts |= capital & after_small_(small);
      marks.doubts |= capital & after_caseless_(letter & ~capital & ~small);
      marks.doubts |= (block.has<kOdd>() & was_other) | (quote & was_letter);
      marks.doubts |= bytes.equal('/') & after_kept_(kept);
    }
    return marks;
  }

 private:
  PatternRules rules_;
  u64 last_digits_ = 0;
  Previous after_letter_, after_other_, after_blank_, after_apart_, after_space_, after_quote_;
  Previous after_newline_, after_level_, after_prefix_, after_small_, after_caseless_;
  Previous after_kept_, after_digit_;
  Flood newlines_, indents_, prefixes_;
};

template <PatternFamily kFamily>
bool mark_family(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                 u64* starts, u64* doubts) {
  PatternMarker<kFamily> marker(rules);
  u64 any = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Marks marks = marker(text + at, classes + at);
    starts[at / 64] = marks.starts & within(at, size);
    any |= doubts[at / 64] = marks.doubts & within(at, size);
  }
  starts[0] |= 1;
  return any != 0;
}

bool mark_pattern(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                  u64* starts, u64* doubts) {
  constexpr decltype(&mark_pattern) kByFamily[] = {
      mark_family<PatternFamily::kGpt2>, mark_family<PatternFamily::kCl100k>,
      mark_family<PatternFamily::kO200k>, mark_family<PatternFamily::kDeepSeek>};
  return kByFamily[static_cast<size_t>(rules.family)](text, classes, size, rules, starts, doubts);
}
