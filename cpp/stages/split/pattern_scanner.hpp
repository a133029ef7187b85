// Splits text like the most common pre-tokenizer regexes (GPT-2, cl100k, o200k and their variants),
// faster than an automaton can.
//
// Arithmetic on bit masks finds nearly all word starts, 64 bytes at a time, and flags the positions
// that it cannot decide as ambiguous. At each of those, a scalar matcher goes back to a certain
// word start, and matches words until it agrees with the masks again.
#pragma once

#include "base/char_table.hpp"
#include "stages/text.hpp"

namespace piecemill {

class PatternScanner final : public Splitter {
 public:
  PatternScanner() = default;
  void transfer(Archive& archive);
  // `classes` gives each character's `pattern_class`.
  PatternScanner(PatternRules rules, CharTable classes)
      : rules_(rules), classes_(std::move(classes)) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;

 private:
  PatternRules rules_{};
  CharTable classes_;
};

}  // namespace piecemill
