// What the stages, the models and the file scanners all say about tokens.
#pragma once

#include <algorithm>
#include <vector>

#include "base/common.hpp"

namespace piecemill {

// How a model treats an id. `piecemill.spec.models.Kind` explains each, and pickles store them.
enum class Kind : u8 { kNormal, kAbsent, kReserved, kUnused };

struct Span {
  u32 start, end;
};

// The special ids that a call lets text produce.
struct AllowedSpecials {
  bool all = false;
  std::vector<u32> sorted;
  bool allows(u32 special) const { return all || std::ranges::binary_search(sorted, special); }
};

}  // namespace piecemill
