// Lets byte-level BPE start from a whole character where its bytes would certainly merge first.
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

  // Bits for the bytes before a character, then for those after it, that may take a part of it.
  using Threats = std::array<u64, 8>;

  struct View {
    const u32* entries;
    const Threats* threats;

    // The token to start from for the character between these bytes, or kNoId.
    PIECEMILL_INLINE u32 token(u32 code, u8 before, u8 after) const {
      const u32 entry = entries[code];
      const Threats& bits = threats[entry >> kIdBits];
      const u64 risk =
          (bits[before / 64] >> (before % 64)) | (bits[4 + (after / 64)] >> (after % 64));
      // A character with no token has the entry 0, which also gives kNoId.
      return (risk & 1) != 0 ? kNoId : (entry - 1) & kNoId;
    }
  };
  void transfer(Archive& archive, size_t ids);
  View view() const { return {entries_.data(), threats_.data()}; }

 private:
  // An index into `threats_` above an id plus one. The first has no threats.
  Table<u32> entries_{utf8::kBasicPlane, Use::kSparse};
  Table<Threats> threats_{std::vector<Threats>(1)};
};

}  // namespace piecemill
