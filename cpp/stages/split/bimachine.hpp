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

// A byte continues the current word, starts a new one, or is dropped. The first byte of a text, and
// a byte after a dropped one, is never kGoesOn.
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

  // Returns the right state at a byte, given the right state at the next byte.
  u16 back(size_t right, size_t symbol) const { return right_moves[(right * symbols) + symbol]; }
  // Returns a byte's mark and the next left state, given the left and right states at the byte.
  Move forth(size_t left, size_t right) const { return left_moves[(left * rights) + right]; }
};

// A regex can need exponentially many states. Building throws this when its budget is spent.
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

// Returns the machine that splits with `first`, and then splits each resulting word with `second`.
Bimachine compose(const Bimachine& first, const Bimachine& second, Budget& budget);

// Merges the states that no text tells apart.
Bimachine minimize(const Bimachine& machine, Budget& budget);

// Element `before * symbols + after` says whether every text can be cut between these two symbols
// without changing its marks. It may be false for a safe pair, but is never true for an unsafe one.
std::vector<bool> safe_cuts(const Bimachine& machine, Budget& budget);

}  // namespace piecemill
