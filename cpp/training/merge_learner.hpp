// Learns BPE merges: again and again, joins the commonest pair, of equals that with the lowest ids.
//
// A pair's occurrences all arise at once, when the later of its two tokens is made. So each pair
// gets one fixed list of places, and each place notes the pair that starts there now. A merge then
// reads its list and touches only the neighbours, with no hash table and no pass over words.
//
//   place      0  1   2   3   4   5  6
//   before     |  c   a   b   a   b  |    the list of a+b is 2, 4
//   after a+b  |  c   ab  .   ab  .  |    the new lists: 1 for c+ab, and 2 for ab+ab
//
// Old lists are not updated: that of b+a still has 3, but the cell there no longer names it.
#pragma once

#include "training/words.hpp"

namespace piecemill {

class MergeLearner {
 public:
  struct Merge {
    u32 left, right, merged;
  };

  // Starts from the words as the model encodes them. `lengths` has each id's characters, or 0 if it
  // must not merge. No new token is longer than `longest` or has the text of another.
  MergeLearner(const Words& words, const Model& model, std::vector<u32> lengths, u32 longest,
               size_t most_merges, u32 threads);

  // The next merges: fewer than `count` only if no pair is left.
  std::vector<Merge> learn(size_t count);

 private:
  // One for each first symbol, and a wall round each word. A token lives in its first cell.
  struct Cell {
    u32 symbol;
    // The pair of this token and the next, or 0.
    u32 pair;
    // How often the word occurs.
    u32 weight;
    // How many cells back the token before starts, and how many this one has.
    u16 back, width;
  };
  struct Pair {
    u64 count;
    u32 left, right;
    // Its stretch of `places_`, in ascending order. Some have since been merged away.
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
  static constexpr u32 kWall = kNoId;

  void lay_out(const Words& words, const Model& model, u32 threads);
  void count_first_pairs();
  u32 new_pair(u32 left, u32 right);
  void tally(u32 place, u32 pair);
  void list(u32 place, u32 pair);
  void make_lists(size_t first_pair);
  void candidate(size_t pair);
  u32 take_best();
  bool add_token(u32 left, u32 right);
  std::span<const u32> live_places(u32 pair);
  void merge(u32 pair, u32 merged);

  Table<Cell> cells_;
  size_t cell_count_ = 0;
  Buffer<Pair> pairs_;
  Buffer<u32> places_;
  // Only pairs that are at least this common are in the heap. It falls when the heap runs out.
  u64 floor_ = ~u64{0};
  std::vector<Candidate> heap_;
  // By symbol: the latest pair that has it before, and after, a new token.
  std::vector<u32> pair_before_, pair_after_;
  // Room for the places of one merge's new pairs.
  Buffer<Entry> touched_;
  Strings tokens_;
  StringIndex index_;
  std::vector<u32> lengths_;
  u32 longest_;
};

}  // namespace piecemill
