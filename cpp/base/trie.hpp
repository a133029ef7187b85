// A double-array trie. Keys are sequences of "labels", which are small numbers that stand for bytes
// or characters. A node's child for a label is in the slot at the node's base plus that label.
//
// All nodes' children interleave in one array, and a slot keeps the label that leads to it, so a
// step is one load and one comparison. With a = 1 and b = 2, the keys "a", "ab" and "b" are:
//
//   slot   2   3   4      the root's base is 1
//   key    a   b   ab
//   label  1   2   2      "aa" leads to slot 2 + 1, whose label is not 1
//   base   2   0   0
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "base/utf8.hpp"

namespace piecemill {

class Trie {
 public:
  static constexpr u32 kLabelBits = 18;
  static constexpr u32 kBaseBits = 24;
  static constexpr u32 kLabelMask = (1U << kLabelBits) - 1;
  // No token is this long. A damaged file's trie could contain a cycle, so walks stop at this
  // depth.
  static constexpr u32 kDeepest = 8192;

  // Eight bytes: the label that leads here, the base of the children, and a 22-bit value.
  struct Node {
    u64 bits;
    u32 label() const { return static_cast<u32>(bits) & kLabelMask; }
    bool entered_by(u32 wanted) const { return label() == wanted; }
    // Zero for a leaf.
    u32 base() const { return static_cast<u32>(bits >> kLabelBits) & ((1U << kBaseBits) - 1); }
    // Zero where no key ends.
    u32 value() const { return static_cast<u32>(bits >> (kLabelBits + kBaseBits)); }
    // Validates a stored node: every label looked up from its base stays in bounds, and the value
    // is either zero or has an id plus one in its low bits.
    bool is_valid(u32 highest_base, u32 ids) const {
      const u32 stored = value();
      return (base() <= highest_base) & ((stored == 0) | ((stored & kNoId) - 1 < ids));
    }
  };

  // The keys to build from. Labels and values must not be 0. Of equal keys, the last one wins.
  struct Keys {
    std::vector<u32> labels;
    std::vector<u32> bounds{0};
    std::vector<u32> values;
    void finish_key(u32 value) {
      bounds.push_back(static_cast<u32>(labels.size()));
      values.push_back(value);
    }
  };

  struct Match {
    u32 length = 0;
    u32 value = 0;
  };

  Trie() = default;
  // `alphabet` is one more than the highest label that will be looked up. Label 0 never matches.
  Trie(const Keys& keys, u32 alphabet);

  // A trie whose labels are bytes plus one, and whose values are indices plus one.
  template <class Strings>
  static Trie of_bytes(const Strings& strings) {
    Keys keys;
    for (const auto& text : strings) {
      for (const char byte : text) keys.labels.push_back(static_cast<u8>(byte) + 1U);
      keys.finish_key(static_cast<u32>(keys.values.size() + 1));
    }
    return {keys, 257};
  }

  u32 root() const { return root_; }
  size_t size() const { return nodes_.size(); }
  const Node* nodes() const { return nodes_.data(); }
  void transfer(Archive& archive, u32 alphabet, size_t ids);

  // Calls visit(match) for each key that is a prefix of label(0), label(1)..., shortest first.
  template <class Label, class Visit>
  PIECEMILL_INLINE void walk(u32 base, size_t size, const Label& label, const Visit& visit) const {
    for (u32 at = 0; at < size; ++at) {
      const u32 next = label(at);
      const Node node = nodes_[base + next];
      if (!node.entered_by(next)) return;
      if (node.value() != 0) visit(Match{at + 1, node.value()});
      base = node.base();
    }
  }

  // Returns the longest key that is a prefix of `labels`. The CPU cannot predict where keys end, so
  // the loop uses conditional moves for that.
  PIECEMILL_INLINE Match longest(u32 base, std::span<const u32> labels) const {
    Match found;
    for (u32 at = 0; at < labels.size(); ++at) {
      const Node node = nodes_[base + labels[at]];
      if (!node.entered_by(labels[at])) break;
      found.length = PIECEMILL_UNPREDICTABLE(node.value() != 0) ? at + 1 : found.length;
      found.value = PIECEMILL_UNPREDICTABLE(node.value() != 0) ? node.value() : found.value;
      base = node.base();
    }
    return found;
  }

  template <class Visit>
  void walk_bytes(const u8* text, size_t size, const Visit& visit) const {
    walk(root_, size, [text](u32 at) { return text[at] + 1U; }, visit);
  }

 private:
  Table<Node> nodes_;
  u32 root_ = 0;
};

// Gives each character of a vocabulary a label, the most frequent first, which packs a trie
// densely.
class Alphabet {
 public:
  Alphabet() = default;
  explicit Alphabet(std::string_view all_tokens);

  // Zero for a character that no token has.
  u32 operator[](u32 code) const { return labels_[code]; }
  u32 size() const { return size_; }
  void transfer(Archive& archive);

  void append(std::string_view text, std::vector<u32>& labels) const {
    utf8::for_each(text, [&](u32 code) { labels.push_back(labels_[code]); });
  }

  // Writes the labels of a text and returns their end.
  PIECEMILL_INLINE u32* write(std::string_view text, u32* out) const {
    const u32* labels = labels_.data();
    utf8::for_each(text, [&](u32 code) { *out++ = labels[code]; });
    return out;
  }

 private:
  Table<u32> labels_;
  u32 size_ = 1;
};

}  // namespace piecemill
