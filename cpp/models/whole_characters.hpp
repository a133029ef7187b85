// Lets byte-level BPE start from a whole character where its bytes would certainly merge first.
#pragma once

#include <array>
#include <vector>

#include "models/vocab.hpp"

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

  // The token to start from for the character between these bytes, or kNoId.
  PIECEMILL_INLINE u32 token(u32 code, u8 before, u8 after) const {
    const u32 entry = entries_[code];
    const Threats& threats = threats_[entry >> kIdBits];
    const u64 risk =
        (threats[before / 64] >> (before % 64)) | (threats[4 + (after / 64)] >> (after % 64));
    return choose((risk & 1) != 0, kNoId, entry & kNoId);
  }

 private:
  // Bits for the bytes before a character, then for those after it, that may take a part of it.
  using Threats = std::array<u64, 8>;

  // An index into `threats_` above an id. Entry 0 is threatened by every byte.
  Table<u32> entries_{utf8::kBasicPlane, Use::kSparse};
  std::vector<Threats> threats_{Threats{~0ULL, ~0ULL, ~0ULL, ~0ULL}};
};

}  // namespace piecemill
