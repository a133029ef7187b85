// Runs a sequence of pre-tokenizers as one bimachine (see bimachine.hpp). It takes two table
// lookups per byte, whatever the regexes and the text are.
#pragma once

#include <optional>

#include "stages/split/split_rule.hpp"

namespace piecemill {

class AutomatonSplitter final : public Splitter {
 public:
  // Symbols must be below 0x80, because `classify_leads` leaves continuation bytes unchanged.
  static constexpr size_t kMostSymbols = 128;

  // The symbol for the first byte of each character, and for each continuation byte.
  struct Symbols {
    CharTable of_characters;
    std::array<u8, 64> of_continuations;
  };

  // Combines as many of the leading rules as fit in one automaton. Returns the splitter and the
  // number of rules that it covers, or nothing if even the first is too large.
  static std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> build(
      std::span<const SplitRule> rules, const SymbolSets& alphabet, const Symbols& symbols);

  // Whether a text may be cut into chunks between two symbols. kSafeAfterAscii allows it only if
  // the character before the cut is ASCII.
  enum Safety : u8 { kUnsafe, kSafeAfterAscii, kSafe };

  // Throws TooManyStates if the machine does not fit the tables.
  AutomatonSplitter(const Bimachine& machine, const Symbols& symbols, std::vector<Safety> safety,
                    bool on_bytes);
  AutomatonSplitter() = default;
  void transfer(Archive& archive);
  bool splits_characters() const override { return marks_.splits_characters; }
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;

 private:
  CharTable classes_;
  size_t symbols_ = 0;
  Table<Safety> safety_;
  // Both tables have one row of `width_` entries for each right state. A row of `right_table_` is
  // indexed by symbol, and a row of `left_table_` by left state.
  size_t width_ = 0;
  Table<u16> right_table_;
  Table<u8> left_table_;
  // In these tables a left state also encodes the mark of the byte that led to it. `marks_` lists
  // the states that start a word and those that drop a byte.
  MarkRules marks_;
};

}  // namespace piecemill
