// A Unigram trainer's first pieces, and the lattice of every word over them.
//
// The pieces that start at one place are prefixes of each other. So a place notes only its longest
// piece, each piece its longest prefix that is a piece, and training never searches for a piece.
//
// In the word "abab", the seeds are a, ab and b. Places 0 and 2 note ab, which leads to a.
#pragma once

#include "training/words.hpp"

namespace piecemill {

inline constexpr u32 kNoPiece = ~0U;

struct Piece {
  // A log probability, or for a seed its count.
  double score;
  // Its longest prefix that is a piece, which comes earlier. A single character has none.
  u32 shorter;
  u32 length;
};

struct Lattices {
  // The words' characters plus one, with a zero after each word.
  std::vector<u32> text;
  // Word i starts at starts[i] and has its zero just before starts[i + 1].
  std::vector<u32> starts{0};
  std::vector<u64> counts;
  // By place in `text`: the longest piece that starts there.
  std::vector<u32> longest;
  // In the order of their text, whatever the order of the words.
  std::vector<Piece> pieces;
  // By piece: a place where it occurs.
  std::vector<u32> examples;

  // Drops the other pieces. Single characters must be among those kept.
  void keep(const std::vector<bool>& kept);
};

// Takes every character, and every string of up to `longest` characters that occurs twice or more
// and is not always followed by the same character.
Lattices find_seeds(const Words& words, u32 longest, u32 threads);

}  // namespace piecemill
