// Learns BPE merges from word counts. Each step merges the most frequent pair of adjacent tokens,
// and a tie goes to the pair with the lowest ids.
//
// All words lie in one array of cells, and a "place" is an index into it. All occurrences of a pair
// arise at once, when the later of its two tokens is made. So each pair gets one fixed list of
// places, and each cell records the pair that currently starts there. A merge reads its pair's list
// and updates only the neighbouring cells, with no hash table and no pass over the words.
//
//   place      0  1   2   3   4   5  6
//   before     |  c   a   b   a   b  |    the list of a+b is 2, 4
//   after a+b  |  c   ab  .   ab  .  |    the new lists: 1 for c+ab, and 2 for ab+ab
//
// Old lists are not updated. The list of b+a still has place 3, but that entry will be skipped
// because the cell no longer records the pair b+a.
#pragma once

#include "training/words.hpp"

namespace piecemill {

class MergeLearner {
 public:
  struct Merge {
    u32 left, right, merged;
  };

  // Starts from the words as `model` encodes them. `lengths` has each token's length in characters,
  // or 0 for a token that must not merge. No new token is longer than `longest` or has the same
  // text as another.
  MergeLearner(const Words& words, const Model& model, std::vector<u32> lengths, u32 longest,
               size_t most_merges, u32 threads);

  // Returns the next `count` merges, or fewer if no pair is left or `most_merges` is reached.
  std::vector<Merge> learn(size_t count);

 private:
  // There is a cell for each initial token, and a boundary cell between words. A merged token spans
  // several cells, and is stored in the first.
  struct Cell {
    u32 symbol;
    // The pair of this token and the next, or 0.
    u32 pair;
    // How often the word occurs.
    u32 weight;
    // The number of cells that the previous token spans, and the number that this one spans.
    u16 back, width;
  };
  struct Pair {
    u64 count;
    u32 left, right;
    // The range of `places_` that lists its occurrences in ascending order. Some may be stale.
    u32 first, size;
  };
  struct Entry {
    u32 place, pair;
  };
  struct Candidate {
    u64 count, symbols;
    u32 pair;
    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : symbols > other.symbols;
    }
  };
  static constexpr u32 kBoundary = kNoId;

  void lay_out(const Words& words, const Model& model, u32 threads);
  void count_first_pairs();
  u32 new_pair(u32 left, u32 right);
  void tally(u32 place, u32 pair);
  void add_to_list(u32 place, u32 pair);
  void make_lists(size_t first_pair);
  void push_candidate(size_t pair);
  u32 take_best();
  bool add_token(u32 left, u32 right);
  std::span<const u32> live_places(u32 pair);
  void merge(u32 pair, u32 merged);

  Table<Cell> cells_;
  size_t cell_count_ = 0;
  Buffer<Pair> pairs_;
  Buffer<u32> places_;
  // Only pairs with at least this count are in the heap. It is lowered when the heap is empty.
  u64 heap_threshold_ = ~u64{0};
  std::vector<Candidate> heap_;
  // Indexed by token x: the latest pair x+merged, and the latest pair merged+x.
  std::vector<u32> pair_before_, pair_after_;
  // Scratch space for the places of one merge's new pairs.
  Buffer<Entry> touched_;
  Strings tokens_;
  StringIndex index_;
  std::vector<u32> lengths_;
  u32 longest_;
};

}  // namespace piecemill
