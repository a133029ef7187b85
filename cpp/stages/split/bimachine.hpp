// A way of splitting text, as two finite automata that each read it once.
//
// Whether a word starts at a byte can depend on text far to either side. So one automaton reads
// from the right, and its state at a byte sums up what matters of the text from there on. The other
// reads those states from the left, and gives each byte a mark. For `\s+(?!\S)|\S+|\s`, with _ for
// a space:
//
//   text   ab___cd_
//   right  wwmmlwwm  w: in a word, l: the last space before one, m: any other space
//   left   WWSSLWWS  W: in a word, S: in a run of spaces, L: past a lone space
//   marks  1.1.11.1
//
// Such a pair is a bimachine. Splitting the words of one by another gives a bimachine again, so a
// whole chain of splits still takes two table steps a byte.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/common.hpp"

namespace piecemill {

// What becomes of a byte. The first one, and any after a dropped one, never goes on.
enum class Mark : u8 { kGoesOn, kStarts, kDropped };

// A symbol is a class of bytes that the rules cannot tell apart. Both automata begin in state 0.
struct Bimachine {
  struct Move {
    u16 left;
    Mark mark;
  };

  size_t symbols = 0, rights = 0, lefts = 0;
  std::vector<u16> right_moves;
  std::vector<Move> left_moves;

  // The right state at a byte, from the one at the next byte.
  u16 back(size_t right, size_t symbol) const { return right_moves[(right * symbols) + symbol]; }
  // A byte's mark and the left state after it, from the one before it and the right state at it.
  Move forth(size_t left, size_t right) const { return left_moves[(left * rights) + right]; }
};

// A rule can need a number of states that is exponential in its length. Building gives up, by
// throwing this, once it has spent its budget.
struct TooManyStates : std::exception {};

// Bounds the time and the memory that building takes. A unit is about one table entry.
class Budget {
 public:
  void spend(size_t units) {
    spent_ += units;
    if (spent_ > kUnits) throw TooManyStates();
  }

 private:
  static constexpr size_t kUnits = 12'000'000;
  size_t spent_ = 0;
};

// Numbers states in the order in which they are met. A state is described by a few small numbers.
class StateNumbers {
 public:
  using Key = std::u16string;

  explicit StateNumbers(Budget& budget) : budget_(budget) {}
  u16 operator()(const Key& key);
  const Key& operator[](size_t number) const { return *keys_[number]; }
  size_t size() const { return keys_.size(); }

 private:
  Budget& budget_;
  std::unordered_map<Key, u16> numbers_;
  std::vector<const Key*> keys_;
};

// The machine that splits each word of `first` by `second`.
Bimachine compose(const Bimachine& first, const Bimachine& second, Budget& budget);

// Merges the states that no text tells apart.
Bimachine minimize(const Bimachine& machine, Budget& budget);

// At `before * symbols + after`: whether any text in which these two are neighbours gets the same
// marks if it is cut between them. It may miss such a pair, but never invents one.
std::vector<bool> safe_cuts(const Bimachine& machine, Budget& budget);

}  // namespace piecemill
