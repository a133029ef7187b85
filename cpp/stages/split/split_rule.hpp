// One `Split` pre-tokenizer, with its regex as a graph, and its conversion to a bimachine.
#pragma once

#include "stages/split/bimachine.hpp"
#include "stages/split/splitters.hpp"

namespace piecemill {

// A regex is a graph of these nodes, built by native/programs.py. Node 0 is failure, and node 1 is
// a successful match.
struct RegexNode {
  static constexpr u16 kFail = 0;
  static constexpr u16 kMatch = 1;
  enum Kind : u8 {
    kEnd,
    // Consumes a character from the set numbered `test`, and goes to `yes`.
    kTake,
    // Goes to `yes` if the node `test` leads to a match from here, and else to `no`.
    kIfMatches,
    // Goes to `yes` if the character before is in the set `test`, and else to `no`.
    kIfAfter,
  };
  u16 kind, test, yes, no;
};

// The character sets that the regexes use, expressed as symbols. A symbol is a class of characters
// that no set tells apart. A character's symbol goes with its first byte.
struct SymbolSets {
  size_t size;
  // For each set, whether it contains each symbol. Set 0 is the UTF-8 continuation bytes.
  std::vector<u8> members;

  bool holds(size_t set, size_t symbol) const { return members[(set * size) + symbol] != 0; }
};

struct SplitRule {
  std::vector<RegexNode> nodes;
  u16 start;
  MatchSplitter::Behavior behavior;
  bool invert;
  // The split comes after ByteLevel, so its regex sees every byte as a character.
  bool on_bytes;
};

Bimachine machine_of(const SplitRule& rule, const SymbolSets& alphabet, Budget& budget);

}  // namespace piecemill
