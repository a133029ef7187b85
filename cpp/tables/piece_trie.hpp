// Unigram's pieces in a trie whose nodes carry rounded scores, and the lattice that it fills.
#pragma once

#include <span>

#include "base/trie.hpp"

namespace piecemill {

// The pieces in a window of labels, and the best ways through them. Scores are integers here.
struct Lattice {
  static constexpr size_t kRows = 512;
  // Longer pieces are left to the exact path.
  static constexpr u32 kLongestPiece = 16;
  // A piece's "offer" is its score times kLongestPiece, plus its length less one. So the best offer
  // for a place also says which piece made it. The trie holds it without the length.
  static constexpr i32 kLengthMask = kLongestPiece - 1;
  // Ways are kept relative to the latest place, so they span at most 2 × 16 scores. With scores up
  // to this, offers then stay within 2^29, and kNoCandidate can neither win nor overflow.
  static constexpr i32 kLargestScore = 1 << 20;
  static constexpr i32 kNoCandidate = -(1 << 30);
  static bool is_real(i32 candidate) { return candidate > kNoCandidate + kLengthMask; }

  // By start, then by length less one.
  alignas(64) i32 candidates[kRows][kLongestPiece];
  // By length less one, then by start. Only the cells of real offers are set.
  u32 values[kLongestPiece][kRows + 16];
  // By end.
  i32 best[kRows + 1];
  i32 second[kRows + 1];
  // The starts from which a piece may be longer than kLongestPiece.
  u32 overlong[kRows];
  size_t overlong_count;
};

class PieceTrie {
 public:
  struct alignas(16) Node {
    Trie::Node link;
    // kNoCandidate where no piece ends.
    i32 candidate;
    // A bit for each label that leads on, modulo 32. It saves most steps that would fail.
    u32 followers;
  };

  // The first level, by label. Every label has an offer here, if only as an unknown character.
  struct alignas(32) Root {
    u32 base;
    u32 value;
    i32 candidate;
    u32 unused;
    // As a node's, modulo 128.
    u64 followers[2];

    PIECEMILL_INLINE u64 may_go_on(u32 label) const {
      return (followers[(label / 64) % 2] >> (label % 64)) & 1;
    }
  };

  struct View {
    const Root* roots;
    const Node* nodes;
  };

  // Label 0 is a character that no piece has. This one stands between words, and shares label 0's
  // bit in the filters, which few labels set. Its piece has no score, and the value kGapValue.
  static constexpr u32 gap_label(u32 alphabet) { return (alphabet + 127) / 128 * 128; }
  static constexpr u32 kGapValue = kNoId;

  PieceTrie() = default;
  // `offers` is by value, less any bits above kNoId. The first is an unknown character's.
  PieceTrie(const Trie::Keys& keys, u32 alphabet, std::span<const i32> candidates);

  void transfer(Archive& archive, u32 alphabet, size_t ids);

  View view() const { return {roots_.data(), nodes_.data()}; }
  u32 single(u32 label) const { return roots_[label].value; }

  // Calls visit(length, value) for each piece of two or more labels that opens these, shortest
  // first. They must run on to a zero or a gap. Returns how many of them it read, at most.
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
