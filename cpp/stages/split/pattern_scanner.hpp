// Cuts as the commonest split regexes do, more quickly than their automata.
//
// Mask arithmetic finds nearly all word starts, 64 bytes at a time. Where it has a doubt, a scalar
// matcher goes back to a sure start and reads words until the two agree again.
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
