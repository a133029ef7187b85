#include "tables/piece_trie.hpp"

#include "base/archive.hpp"

namespace piecemill {

PieceTrie::PieceTrie(const Trie::Keys& keys, u32 alphabet, std::span<const i32> candidates) {
  const u32 gap = gap_label(alphabet);
  const Trie trie(keys, gap + 1);
  const std::span<const Trie::Node> links(trie.nodes(), trie.size());
  // A child's slot minus its label is its parent's base.
  const Table<u32> followers_by_base(links.size(), Use::kDense);
  for (size_t slot = 0; slot < links.size(); ++slot) {
    const u32 label = links[slot].label();
    if (label < gap) followers_by_base[slot - label] |= 1U << (label % 32);
  }
  nodes_ = Table<Node>(links.size(), Use::kDense);
  for (size_t slot = 0; slot < links.size(); ++slot) {
    const Trie::Node link = links[slot];
    nodes_[slot] = {
        link, choose(link.value() != 0, candidates[link.value() & kNoId], Lattice::kNoCandidate),
        followers_by_base[link.base()]};
  }
  roots_ = Table(std::vector<Root>(gap + 1));
  for (u32 label = 0; label < gap; ++label) {
    Trie::Node link = links[trie.root() + label];
    if (!link.entered_by(label)) link = {0};
    roots_[label] = {link.base(), link.value(), candidates[link.value() & kNoId], 0, {}};
  }
  roots_[gap].value = kGapValue;
  for (size_t key = 0; key < keys.values.size(); ++key) {
    if (keys.bounds[key + 1] - keys.bounds[key] < 2) continue;
    const u32* const labels = &keys.labels[keys.bounds[key]];
    roots_[labels[0]].followers[(labels[1] / 64) % 2] |= u64{1} << (labels[1] % 64);
  }
}

// Besides bounds, this checks that every walk stops at a zero or a gap label, and that a node has a
// candidate only if it has a value.
void PieceTrie::transfer(Archive& archive, u32 alphabet, size_t ids) {
  archive(roots_, nodes_);
  const u32 gap = gap_label(alphabet);
  const size_t size = nodes_.size();
  Archive::require(roots_.size() == gap + 1 && size > gap, "the pieces");
  const auto is_candidate = [](i32 candidate) {
    constexpr u32 kLargest = Lattice::kLargestScore * Lattice::kLongestPiece;
    return (static_cast<u32>(candidate) + kLargest <= 2 * kLargest) &
           ((candidate & Lattice::kLengthMask) == 0);
  };
  const auto valid_root = [&](const Root& root) {
    return root.base < size - gap && is_candidate(root.candidate) &&
           root.value >> (kIdBits + 1) == 0 && (root.value == 0 || (root.value & kNoId) - 1 < ids);
  };
  const auto valid_node = [=](const Node& node) {
    // Without branches, so that the loop over all nodes can be vectorized.
    const u32 label = node.link.label();
    const bool ends = node.link.value() != 0;
    const bool in_range = is_candidate(node.candidate);
    return node.link.is_valid(static_cast<u32>(size - gap - 1), static_cast<u32>(ids)) &
           (label != 0) & (label != gap) &
           ((!ends & (node.candidate == Lattice::kNoCandidate)) | (ends & in_range));
  };
  Archive::require_all(std::span(roots_.data(), gap), valid_root, "the pieces");
  Archive::require_all(nodes_, valid_node, "the pieces");
  const Root& between = roots_[gap];
  Archive::require(between.value == kGapValue && between.candidate == 0 &&
                       (between.followers[0] | between.followers[1]) == 0 &&
                       nodes_[0].link.value() == 0 && nodes_[0].followers == 0,
                   "the pieces");
}

}  // namespace piecemill
