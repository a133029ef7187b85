// Small types about tokens that the stages, the models and the file scanners share.
#pragma once

#include <algorithm>
#include <vector>

#include "base/common.hpp"

namespace piecemill {

// How a model treats an id. `piecemill.spec.models.Kind` explains each value. Pickles store the
// numbers, so they must not change.
enum class Kind : u8 { kNormal, kAbsent, kReserved, kUnused };

struct Span {
  u32 start, end;
};

// The special tokens that a call allows its text to be encoded as.
struct AllowedSpecials {
  bool all = false;
  std::vector<u32> sorted;
  bool allows(u32 special) const { return all || std::ranges::binary_search(sorted, special); }
};

}  // namespace piecemill
