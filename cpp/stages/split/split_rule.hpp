// One split at the matches of a regex, and its bimachine.
#pragma once

#include "stages/split/bimachine.hpp"
#include "stages/split/splitters.hpp"

namespace piecemill {

// A regex is a graph of these, which native/programs.py writes. Node 0 fails and node 1 matches.
struct RegexNode {
  static constexpr u16 kFail = 0;
  static constexpr u16 kMatch = 1;
  enum Kind : u8 {
    kEnd,
    // Takes a character of the set `test` and goes on to `yes`.
    kTake,
    // Goes to `yes` if the node `test` leads to a match from here, and else to `no`.
    kIfMatches,
    // Goes to `yes` if the character before is in the set `test`, and else to `no`.
    kIfAfter,
  };
  u16 kind, test, yes, no;
};

// The symbols of a chain of splits. A character's first byte has the symbol of its class.
struct SymbolSets {
  size_t size;
  // For each set, whether it holds each symbol. Set 0 is the continuation bytes.
  std::vector<u8> members;

  bool holds(size_t set, size_t symbol) const { return members[(set * size) + symbol] != 0; }
};

struct SplitRule {
  std::vector<RegexNode> nodes;
  u16 start;
  MatchSplitter::Behavior behavior;
  bool invert;
  // The split comes after ByteLevel, so that every byte is a character to it.
  bool on_bytes;
};

Bimachine machine_of(const SplitRule& rule, const SymbolSets& alphabet, Budget& budget);

}  // namespace piecemill
