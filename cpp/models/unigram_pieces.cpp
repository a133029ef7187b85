// Finds every piece at every position of a text, for Viterbi, sampling and training.
#include "models/unigram.hpp"

namespace piecemill {

void Unigram::link_pieces(const u32* labels, size_t size, ModelScratch& scratch) const {
  const Trie::Node* const nodes = trie_.nodes();
  const Root* const roots = roots_.data();
  u32* const heads = scratch.ranks.resize(size);
  std::fill_n(heads, size, 0);
  // Each walk is the next slot to read, above its start.
  u64* const walks = scratch.walks.resize(size);
  u64* last = walks;
  for (size_t start = 0; start < size; ++start) {
    const Root& root = roots[labels[start]];
    *last = (u64{root.base + labels[start + 1]} << 32) | start;
    last += root.may_go_on(labels[start + 1]);
  }
  Buffer<u64>& edges = scratch.edges;
  edges.resize(1);
  const u32 gap = gap_label_;
  for (u32 length = 2; last > walks; ++length) {
    const std::span<const u64> round(walks, std::exchange(last, walks));
    for (const u64 walk : round) prefetch(nodes + (walk >> 32));
    size_t count = edges.size();
    edges.room(round.size());
    u64* const found = edges.data();
    const u32* const ends = labels + length - 1;
    const u64 length_bits = Edge::make(0, length, 0).bits;
    for (const u64 walk : round) {
      const auto start = static_cast<u32>(walk);
      const Trie::Node read = nodes[walk >> 32];
      const Trie::Node node{choose(read.entered_by(ends[start]), read.bits, u64{0})};
      const u32 next = ends[start + 1];
      const u32 head = heads[start];
      found[count] = node.value() | length_bits | (u64{head} << kLinkShift);
      heads[start] = choose(node.value() != 0, static_cast<u32>(count), head);
      count += size_t{node.value() != 0};
      *last = (u64{node.base() + next} << 32) | start;
      last += size_t{node.base() != 0} & size_t{next != gap};
    }
    const double* const scores = scores_.data();
    for (size_t at = edges.size(); at < count; ++at)
      prefetch(scores + Edge{found[at]}.score_index());
    edges.resize(count);
  }
}

std::span<const u64> Unigram::find_edges(const u32* labels, size_t size,
                                         ModelScratch& scratch) const {
  link_pieces(labels, size, scratch);
  u64* const first = scratch.sorted_edges.resize(size + scratch.edges.size());
  u64* out = first;
  for (u32 start = 0; start < size; ++start) {
    *out++ = roots_[labels[start]].edge | Edge::make(start, 0, 0).bits;
    for (u64 link = scratch.ranks[start]; link != 0; link = scratch.edges[link] >> kLinkShift) {
      const Edge edge{scratch.edges[link]};
      *out++ = Edge::make(start, edge.length(), edge.value()).bits;
    }
  }
  return {first, out};
}

}  // namespace piecemill
