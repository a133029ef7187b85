// The data structures of Unigram's fast path (models/unigram_rounded.cpp): a trie of the pieces
// with their scores rounded to integers, and the Viterbi lattice that is filled from the trie.
#pragma once

#include <span>

#include "base/trie.hpp"

namespace piecemill {

// The Viterbi lattice for a window of up to kRows characters: the pieces that match at each
// position, and the scores of the best paths to each position. Scores are integers here.
struct Lattice {
  static constexpr size_t kRows = 512;
  // A word in which a piece of more characters matches is left to the exact path.
  static constexpr u32 kLongestPiece = 16;
  // A piece's "candidate" is one number: its score times kLongestPiece, plus its length minus one.
  // So the maximum candidate at a position gives both the best score and the piece that ends there.
  // The trie stores candidates without the length.
  static constexpr i32 kLengthMask = kLongestPiece - 1;
  // Path scores are kept relative to the current position, so they differ by at most 2 × 16 piece
  // scores. With piece scores up to this limit, candidates stay within 2^29, and kNoCandidate can
  // neither win nor overflow.
  static constexpr i32 kLargestScore = 1 << 20;
  static constexpr i32 kNoCandidate = -(1 << 30);
  static bool is_real(i32 candidate) { return candidate > kNoCandidate + kLengthMask; }

  // Indexed by the piece's start, then by its length minus one.
  alignas(64) i32 candidates[kRows][kLongestPiece];
  // The pieces' trie values, indexed by length minus one, then by start. A cell is valid only where
  // a piece matches.
  u32 values[kLongestPiece][kRows + 16];
  // The best and second best candidate for the paths that end at each position.
  i32 best[kRows + 1];
  i32 second[kRows + 1];
  // The positions at which a piece longer than kLongestPiece may start.
  u32 overlong[kRows];
  size_t overlong_count;
};

class PieceTrie {
 public:
  struct alignas(16) Node {
    Trie::Node link;
    // kNoCandidate where no piece ends.
    i32 candidate;
    // A filter with bit `label % 32` set for each child's label. It avoids most failing lookups.
    u32 followers;
  };

  // The trie's first level, indexed by label. Every label has a candidate here: a character that is
  // not a piece has the unknown token's score.
  struct alignas(32) Root {
    u32 base;
    u32 value;
    i32 candidate;
    u32 unused;
    // Like `Node::followers`, with bit `label % 128`.
    u64 followers[2];

    PIECEMILL_INLINE u64 may_go_on(u32 label) const {
      return (followers[(label / 64) % 2] >> (label % 64)) & 1;
    }
  };

  struct View {
    const Root* roots;
    const Node* nodes;
  };

  // Label 0 is a character that no piece contains. The "gap" label separates words. It is a
  // multiple of 128, so in the `followers` filters it shares label 0's bit, which few labels set. A
  // gap counts as a piece with score 0 and the value kGapValue.
  static constexpr u32 gap_label(u32 alphabet) { return (alphabet + 127) / 128 * 128; }
  static constexpr u32 kGapValue = kNoId;

  PieceTrie() = default;
  // `candidates` is indexed by a key's value without its flag bits, which is the id plus one. Index
  // 0 is for an unknown character.
  PieceTrie(const Trie::Keys& keys, u32 alphabet, std::span<const i32> candidates);

  void transfer(Archive& archive, u32 alphabet, size_t ids);

  View view() const { return {roots_.data(), nodes_.data()}; }
  u32 single(u32 label) const { return roots_[label].value; }

  // Calls visit(length, value) for each piece of two or more characters that is a prefix of
  // `labels`, shortest first. The labels must be terminated by a zero or a gap. Returns an upper
  // bound on the number of labels read.
  template <class Visit>
  PIECEMILL_INLINE size_t walk(const u32* labels, const Visit& visit) const {
    const Root& root = roots_[labels[0]];
    if (root.may_go_on(labels[1]) == 0) return 2;
    for (u32 base = root.base, length = 2; length < Trie::kDeepest; ++length) {
      const Node& node = nodes_[base + labels[length - 1]];
      if (!node.link.entered_by(labels[length - 1])) return length;
      if (node.link.value() != 0) visit(length, node.link.value());
      if (((node.followers >> (labels[length] % 32)) & 1) == 0) return length + 1;
      base = node.link.base();
    }
    return Trie::kDeepest;
  }

 private:
  Table<Root> roots_;
  Table<Node> nodes_;
};

}  // namespace piecemill
