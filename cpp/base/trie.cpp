#include "base/trie.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

namespace piecemill {
namespace {

// A bitset that grows as needed.
class Bits {
 public:
  void set(size_t index) {
    if (index / 64 >= words_.size()) words_.resize((index / 32) + 2);
    words_[index / 64] |= u64{1} << (index % 64);
  }
  // The 64 bits from `index` on.
  u64 from(size_t index) const {
    return (word(index / 64) >> (index % 64)) | (word((index / 64) + 1) << 1 << (63 - index % 64));
  }

 private:
  u64 word(size_t index) const { return index < words_.size() ? words_[index] : 0; }
  std::vector<u64> words_;
};

// Finds a base at which all of a node's children land in free slots, testing 64 bases at a time.
class Placer {
 public:
  // Reserves slots for children with these labels, which must be in ascending order, and returns
  // their base. The base is never 0, which marks a leaf.
  u32 place(std::span<const u32> labels) {
    // Nodes with a similar number of children share a cursor that only moves forward, which keeps
    // the total search time linear.
    u32& cursor = cursors_[std::min<size_t>(std::bit_width(labels.size() - 1), 7)];
    for (u32 base = std::max(cursor, labels[0] + 1) - labels[0];; base += 64) {
      // A slot records its label but not its parent, so no two parents may share a base.
      u64 taken = bases_.from(base);
      for (size_t child = 0; child < labels.size() && ~taken != 0; ++child) {
        taken |= slots_.from(base + labels[child]);
      }
      if (~taken == 0) continue;
      cursor = base + labels[0];
      base += static_cast<u32>(std::countr_one(taken));
      if (base >> Trie::kBaseBits != 0) {
        throw std::length_error("the tokens need more than 16,777,216 trie nodes, the limit");
      }
      bases_.set(base);
      for (const u32 label : labels) slots_.set(base + label);
      return base;
    }
  }

 private:
  Bits slots_;
  Bits bases_;
  u32 cursors_[8] = {};
};

// The high 32 bits are a key's label at the current depth, or 0 if the key has ended. The low 32
// bits are the key's index.
using Entry = u64;

// Uses a counting sort, unless there are too few entries to justify a pass over the alphabet.
void sort_by_label(std::span<Entry> entries, u32 alphabet) {
  if (entries.size() < std::max<size_t>(64, alphabet / 16)) {
    std::sort(entries.begin(), entries.end());
    return;
  }
  std::vector<u32> starts(alphabet + 1);
  for (const Entry entry : entries) ++starts[(entry >> 32) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (const Entry entry : std::vector<Entry>(entries.begin(), entries.end())) {
    entries[starts[entry >> 32]++] = entry;
  }
}

}  // namespace

// Builds depth first. The keys under a node are a range of `entries`: sorting it by the next label
// gives the node's children, and each child's range.
Trie::Trie(const Keys& keys, u32 alphabet) {
  constexpr Node kEmpty{kLabelMask};
  constexpr u32 kRoot = ~0U;
  // A node whose children are still to be placed.
  struct Branch {
    u32 slot, begin, end, depth;
  };
  std::vector<Entry> entries(keys.values.size());
  std::iota(entries.begin(), entries.end(), 0);
  std::vector<Branch> pending{{kRoot, 0, static_cast<u32>(entries.size()), 0}};
  Buffer<Node> nodes;
  nodes.fill(kEmpty, alphabet);
  std::vector<u32> labels;
  std::vector<u32> starts;
  Placer placer;
  while (!pending.empty()) {
    const Branch branch = pending.back();
    pending.pop_back();
    const std::span<Entry> range(entries.data() + branch.begin, branch.end - branch.begin);
    for (Entry& entry : range) {
      const auto key = static_cast<u32>(entry);
      const u32 at = keys.bounds[key] + branch.depth;
      entry = (u64{at < keys.bounds[key + 1] ? keys.labels[at] : 0} << 32) | key;
    }
    if (range.size() > 1) sort_by_label(range, alphabet);
    u64 value = 0;
    labels.clear();
    starts.clear();
    for (u32 index = branch.begin; index < branch.end; ++index) {
      const auto label = static_cast<u32>(entries[index] >> 32);
      if (label == 0) {
        value = keys.values[static_cast<u32>(entries[index])];
      } else if (labels.empty() || labels.back() != label) {
        labels.push_back(label);
        starts.push_back(index);
      }
    }
    const u32 base = labels.empty() ? 0 : placer.place(labels);
    // Pad the array, so that any label can be looked up from this base with no bounds check.
    if (nodes.size() < base + alphabet) nodes.fill(kEmpty, base + alphabet - nodes.size());
    if (branch.slot == kRoot) {
      root_ = base;
    } else {
      nodes[branch.slot].bits |= (u64{base} | (value << kBaseBits)) << kLabelBits;
    }
    starts.push_back(branch.end);
    for (size_t child = labels.size(); child-- > 0;) {
      nodes[base + labels[child]] = {labels[child]};
      pending.push_back({base + labels[child], starts[child], starts[child + 1], branch.depth + 1});
    }
  }
  nodes_ = Table<Node>(nodes.size(), Use::kDense);
  std::copy(nodes.begin(), nodes.end(), nodes_.data());
}

Alphabet::Alphabet(std::string_view all_tokens) : labels_(utf8::kCodePoints, Use::kSparse) {
  // The table holds each character's count until it gets its label.
  std::vector<u32> codes;
  utf8::for_each(all_tokens, [&](u32 code) {
    if (labels_[code]++ == 0) codes.push_back(code);
  });
  constexpr size_t kMost = Trie::kLabelMask - 2;
  if (codes.size() > kMost) {
    throw std::length_error("the tokens have " + std::to_string(codes.size()) +
                            " different characters, and the limit is " + std::to_string(kMost));
  }
  std::ranges::sort(codes, std::greater(),
                    [&](u32 code) { return std::pair(labels_[code], code); });
  for (const u32 code : codes) labels_[code] = size_++;
}

}  // namespace piecemill
