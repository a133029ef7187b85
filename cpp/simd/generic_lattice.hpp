// Unigram's search on a window of many words, with no branch that depends on data. Part of
// generic.hpp.

// Walks the trie from every start position at once, advancing each walk by one label per round. The
// loads of a round are independent, so their waits for memory overlap, and each was prefetched in
// the round before.
void find_pieces(const PieceTrie& trie, const u32* labels, size_t size, Lattice& lattice) {
  // Each walk's start, and the slot that it reads next.
  u32 starts[Lattice::kRows + 1];
  u32 slots[Lattice::kRows + 1];
  size_t walks = 0;
  const auto [roots, nodes] = trie.view();
  const Sixteen nothing = Sixteen::all(Lattice::kNoCandidate);
  for (size_t start = 0; start < size; ++start) {
    const PieceTrie::Root& root = roots[labels[start]];
    const u32 follower = labels[start + 1];
    nothing.store(lattice.candidates[start]);
    lattice.candidates[start][0] = root.candidate;
    lattice.values[0][start] = root.value;
    starts[walks] = static_cast<u32>(start);
    slots[walks] = root.base + follower;
    walks += root.may_go_on(follower);
  }
  for (const u32 slot : std::span(slots, walks)) prefetch(nodes + slot);
  for (size_t last = 1; last < Lattice::kLongestPiece && walks > 0; ++last) {
    const u32* const lasts = labels + last;
    u32* const values = lattice.values[last];
    for (size_t walk = 0, end = std::exchange(walks, 0); walk < end; ++walk) {
      const size_t start = starts[walk];
      const PieceTrie::Node* const read = nodes + slots[walk];
      // If the slot holds another parent's child, use the empty slot 0, which ends the walk.
      const PieceTrie::Node node =
          *(PIECEMILL_UNPREDICTABLE(read->link.entered_by(lasts[start])) ? read : nodes);
      const u32 follower = lasts[start + 1];
      const u32 child = node.link.base() + follower;
      lattice.candidates[start][last] = node.candidate | static_cast<i32>(last);
      values[start] = node.link.value();
      const u32 goes_on = (node.followers >> (follower % 32)) & 1;
      prefetch(nodes + (child * goes_on));
      starts[walks] = static_cast<u32>(start);
      slots[walks] = child;
      walks += goes_on;
    }
  }
  std::copy_n(starts, lattice.overlong_count = walks, lattice.overlong);
}

// Viterbi: best(end) = the greatest best(start) + score, over the pieces from a start to that end.
//
// `best` holds the best candidates so far for the next 16 positions, relative to the score of the
// best path to the current position. Each row of the lattice adds the pieces that start at the
// current position. No later piece can end at the next position, so its result is stored,
// subtracted from the others and shifted out. For "abc", showing only the scores:
//
//   at a   row  a -3   ab -4   abc -9      best  [-3]  -4  -9
//   at b   row  b -2   bc -7               best  [-1]  -6       -1 = -4 + 3 beats -2, by 1
//   at c   row  c -2                       best  [-2]           beats -5 = -6 + 1, by 3
void find_paths(size_t size, Lattice& lattice) {
  const Sixteen nothing = Sixteen::all(Lattice::kNoCandidate);
  Sixteen best = nothing;
  Sixteen second = nothing;
  for (size_t start = 0; start < size; ++start) {
    const Sixteen row = Sixteen::load(lattice.candidates[start]);
    second = second.max(best.min(row));
    best = best.max(row);
    lattice.best[start + 1] = best.first();
    lattice.second[start + 1] = second.first();
    const Sixteen zero = best.spread_first(~Lattice::kLengthMask);
    best = best.moved_on(nothing).minus(zero);
    second = second.moved_on(nothing).minus(zero);
  }
}
