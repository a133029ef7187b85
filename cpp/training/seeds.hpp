// Finds the seed pieces from which Unigram training starts, and every word's lattice over them.
//
// All words lie in one array, and a "place" is an index into it. The pieces that start at one place
// are prefixes of each other. So each place stores only its longest piece, and each piece stores
// its longest prefix that is also a piece. Training follows these links and never searches.
//
// In the word "abab", the seeds are a, ab and b. Places 0 and 2 store ab, which links to a.
#pragma once

#include "training/words.hpp"

namespace piecemill {

inline constexpr u32 kNoPiece = ~0U;

struct Piece {
  // A log probability, or for a seed its count.
  double score;
  // The index of its longest prefix that is a piece, which is lower. kNoPiece for one character.
  u32 shorter;
  u32 length;
};

struct Lattices {
  // Each character's code point plus one, so that a zero can end each word.
  std::vector<u32> text;
  // Word i starts at starts[i] and has its zero just before starts[i + 1].
  std::vector<u32> starts{0};
  std::vector<u64> counts;
  // For each place in `text`, the longest piece that starts there.
  std::vector<u32> longest;
  // Sorted by their text, so that the order of the words does not matter.
  std::vector<Piece> pieces;
  // For each piece, one place where it occurs.
  std::vector<u32> examples;

  // Drops the pieces that are not marked in `kept`. Every single character must be kept.
  void keep(const std::vector<bool>& kept);
};

// The seeds are every character, and every string of up to `longest` characters that occurs twice
// or more and is not always followed by the same character.
Lattices find_seeds(const Words& words, u32 longest, u32 threads);

}  // namespace piecemill
