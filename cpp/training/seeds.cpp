#include "training/seeds.hpp"

#include <numeric>

namespace piecemill {
namespace {

// Longer words are cut, which bounds the memory for one word's lattice.
constexpr size_t kLongestWord = 4096;

// Finds the seeds that start with one particular character. It sorts their places by one further
// character at a time, which visits the nodes of a suffix trie without building the trie.
struct Branch {
  // The high 32 bits hold the character at the current depth, and the low 32 bits hold the place.
  using Entry = u64;

  // The entries share a prefix of `depth` characters, and `shorter` is the longest piece found on
  // the way to it. The prefix becomes a piece if it is a single character or is repeated.
  void walk(std::span<Entry> entries, u32 depth, u32 shorter) {
    u64 count = 0;
    for (const Entry entry : entries) count += lattices.counts[word_at[static_cast<u32>(entry)]];
    const auto next_of = [&](Entry entry) {
      return depth < longest ? lattices.text[static_cast<u32>(entry) + depth] : 0;
    };
    if (depth == 1 || count > 1) {
      // While all occurrences continue with the same character, extend the prefix instead.
      for (;; ++depth) {
        const u32 first = next_of(entries[0]);
        bool same = first != 0 && depth > 1;
        for (Entry& entry : entries) {
          entry = (u64{next_of(entry)} << 32) | static_cast<u32>(entry);
          same &= entry >> 32 == first;
        }
        if (!same) break;
      }
      pieces.push_back({static_cast<double>(count), shorter, depth});
      examples.push_back(static_cast<u32>(entries[0]));
      shorter = static_cast<u32>(pieces.size() - 1);
      std::ranges::sort(entries);
    } else {
      // The prefix occurs once, so stop here: clear its next character, as at the end of a word.
      entries[0] = static_cast<u32>(entries[0]);
    }
    for (size_t begin = 0, end = 0; begin < entries.size(); begin = end) {
      const u64 next = entries[begin] >> 32;
      while (end < entries.size() && entries[end] >> 32 == next) ++end;
      const auto group = entries.subspan(begin, end - begin);
      if (next != 0) {
        walk(group, depth + 1, shorter);
        continue;
      }
      for (const Entry entry : group) lattices.longest[static_cast<u32>(entry)] = shorter;
    }
  }

  Lattices& lattices;
  const std::vector<u32>& word_at;
  u32 longest;
  // Piece indices are local to the branch until `find_seeds` joins the branches.
  std::vector<Piece> pieces;
  std::vector<u32> examples;
};

Lattices lay_out(const Words& words, std::vector<u32>& word_at) {
  Lattices laid;
  for (size_t index = 0; index < words.size(); ++index) {
    if (index % 4096 == 0) checkpoint();
    const auto close = [&] {
      laid.text.push_back(0);
      word_at.resize(laid.text.size(), static_cast<u32>(laid.counts.size()));
      laid.starts.push_back(static_cast<u32>(laid.text.size()));
      laid.counts.push_back(words.counts[index]);
    };
    utf8::for_each(words.texts[index], [&](u32 code) {
      if (laid.text.size() - laid.starts.back() == kLongestWord) close();
      laid.text.push_back(code + 1);
    });
    close();
  }
  laid.longest.assign(laid.text.size(), kNoPiece);
  return laid;
}

}  // namespace

Lattices find_seeds(const Words& words, u32 longest, u32 threads) {
  std::vector<u32> word_at;
  Lattices lattices = lay_out(words, word_at);
  const std::vector<u32>& text = lattices.text;

  // A counting sort by first character, after which `ends[c]` is where the places of c end.
  std::vector<u32> ends(utf8::kCodePoints + 1);
  for (const u32 label : text) ++ends[label];
  std::vector<u32> labels;
  for (u32 label = 1; label < ends.size(); ++label) {
    if (ends[label] > 0) labels.push_back(label);
  }
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  std::vector<u32> places(text.size());
  for (u32 place = 0; place < text.size(); ++place) places[ends[text[place]]++] = place;

  std::vector<Branch> branches(labels.size(), Branch{lattices, word_at, longest, {}, {}});
  const auto walk = [&](size_t index, u32 /*worker*/) {
    const u32 label = labels[index];
    std::vector<Branch::Entry> entries(places.begin() + ends[label - 1],
                                       places.begin() + ends[label]);
    branches[index].walk(entries, 1, kNoPiece);
  };
  run_tasks(branches.size(), threads, walk);

  // Join the branches, and shift their local piece indices to global ones.
  std::vector<u32> bases(ends.size());
  for (size_t index = 0; index < branches.size(); ++index) {
    const u32 base = bases[labels[index]] = static_cast<u32>(lattices.pieces.size());
    for (Piece piece : std::exchange(branches[index].pieces, {})) {
      if (piece.shorter != kNoPiece) piece.shorter += base;
      lattices.pieces.push_back(piece);
    }
    const std::vector<u32> examples = std::move(branches[index].examples);
    lattices.examples.insert(lattices.examples.end(), examples.begin(), examples.end());
  }
  for (size_t place = 0; place < text.size(); ++place)
    lattices.longest[place] += bases[text[place]];
  return lattices;
}

void Lattices::keep(const std::vector<bool>& kept) {
  // Each piece's new number, or that of its longest prefix that is kept.
  std::vector<u32> moved(pieces.size());
  u32 size = 0;
  for (size_t index = 0; index < pieces.size(); ++index) {
    Piece piece = pieces[index];
    if (piece.shorter != kNoPiece) piece.shorter = moved[piece.shorter];
    moved[index] = kept[index] ? size : piece.shorter;
    if (!kept[index]) continue;
    examples[size] = examples[index];
    pieces[size++] = piece;
  }
  pieces.resize(size);
  examples.resize(size);
  for (u32& piece : longest) {
    if (piece != kNoPiece) piece = moved[piece];
  }
}

}  // namespace piecemill
