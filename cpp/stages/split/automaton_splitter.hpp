// Runs a chain of splits as one bimachine: two table steps a byte, whatever the rules and the text.
#pragma once

#include <optional>

#include "stages/split/split_rule.hpp"

namespace piecemill {

class AutomatonSplitter final : public Splitter {
 public:
  // Bytes from this up are continuations to `classify_leads`.
  static constexpr size_t kMostSymbols = 128;

  // How to find each byte's symbol.
  struct Symbols {
    CharTable of_characters;
    std::array<u8, 64> of_continuations;
  };

  // A splitter for as many of the first rules as fit in one, and how many that is.
  static std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> build(
      std::span<const SplitRule> rules, const SymbolSets& alphabet, const Symbols& symbols);

  // Which places between two symbols are safe to cut at.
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
  // Each has a row for each right state, of one width: by symbol, and by left state.
  size_t width_ = 0;
  Table<u16> right_table_;
  Table<u8> left_table_;
  // Here a left state includes the mark of the byte that led to it.
  MarkRules marks_;
};

}  // namespace piecemill
