#include "tables/piece_trie.hpp"

namespace piecemill {

PieceTrie::PieceTrie(const Trie::Keys& keys, u32 alphabet, std::span<const i32> offers) {
  const u32 gap = gap_label(alphabet);
  const Trie trie(keys, gap + 1);
  const std::span<const Trie::Node> links(trie.nodes(), trie.size());
  // A child's slot less its label is its parent's base.
  const Table<u32> followers_by_base(links.size(), Use::kDense);
  for (size_t slot = 0; slot < links.size(); ++slot) {
    const u32 label = links[slot].label();
    if (label < gap) followers_by_base[slot - label] |= 1U << (label % 32);
  }
  nodes_ = Table<Node>(links.size(), Use::kDense);
  for (size_t slot = 0; slot < links.size(); ++slot) {
    const Trie::Node link = links[slot];
    nodes_[slot] = {link,
                    choose(link.value() != 0, offers[link.value() & kNoId], Lattice::kNoOffer),
                    followers_by_base[link.base()]};
  }
  for (u32 label = 0; label < gap; ++label) {
    Trie::Node link = links[trie.root() + label];
    if (!link.entered_by(label)) link = {0};
    roots_.push_back({link.base(), link.value(), offers[link.value() & kNoId], {}});
  }
  roots_.push_back({0, kGapValue, 0, {}});
  for (size_t key = 0; key < keys.values.size(); ++key) {
    if (keys.bounds[key + 1] - keys.bounds[key] < 2) continue;
    const u32* const labels = &keys.labels[keys.bounds[key]];
    roots_[labels[0]].followers[(labels[1] / 64) % 2] |= u64{1} << (labels[1] % 64);
  }
}

}  // namespace piecemill
