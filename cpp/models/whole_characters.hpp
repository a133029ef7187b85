// An optimization for byte-level BPE. A character of two or three bytes starts as its own token,
// instead of as bytes, wherever that is certain to give the same result.
#pragma once

#include <array>
#include <vector>

#include "models/vocab.hpp"
#include "tables/merge_table.hpp"

namespace piecemill {

// The one merge that forms a token.
struct Parts {
  u32 left = kNoId, right = kNoId, rank = MergeTable::kNoRank;
  bool exist() const { return left != kNoId; }
};

class WholeCharacters {
 public:
  WholeCharacters() = default;
  WholeCharacters(const Vocab& vocab, const std::vector<Parts>& parts);

  // The neighbouring bytes that could merge with part of a character before the character is
  // formed: 256 bits for the byte before it, then 256 bits for the byte after it.
  using Conflicts = std::array<u64, 8>;

  struct View {
    const u32* entries;
    const Conflicts* conflicts;

    // Returns the character's token if it is safe to use between these two bytes, or else kNoId.
    PIECEMILL_INLINE u32 token(u32 code, u8 before, u8 after) const {
      const u32 entry = entries[code];
      const Conflicts& bits = conflicts[entry >> kIdBits];
      const u64 risk =
          (bits[before / 64] >> (before % 64)) | (bits[4 + (after / 64)] >> (after % 64));
      // A character with no token has the entry 0, which also gives kNoId.
      return (risk & 1) != 0 ? kNoId : (entry - 1) & kNoId;
    }
  };
  void transfer(Archive& archive, size_t ids);
  View view() const { return {entries_.data(), conflicts_.data()}; }

 private:
  // For each character: an index into `conflicts_` in the high bits, and its id plus one in the low
  // bits. Index 0 is the empty set of conflicts.
  Table<u32> entries_{utf8::kBasicPlane, Use::kSparse};
  Table<Conflicts> conflicts_{std::vector<Conflicts>(1)};
};

}  // namespace piecemill
