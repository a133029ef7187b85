// Validates UTF-8 in memory that has no slack after it, such as a caller's string.
#pragma once

#include "simd/kernels.hpp"

namespace piecemill {

inline bool is_text(std::string_view text) {
  // The kernel may read kSlack bytes too far, so scalar code checks that many bytes at the end.
  size_t head = text.size() - std::min(text.size(), kSlack);
  for (size_t back = 0; back < 3 && head > 0 && utf8::is_continuation(bytes_of(text)[head]); ++back)
    --head;
  return kernels().is_utf8(bytes_of(text), head) && utf8::valid(text.substr(head));
}

// Whether `bounds` divides the blob into valid UTF-8 strings. The bounds are u32 offsets, which
// need not be aligned.
inline bool are_texts(std::string_view blob, std::span<const std::byte> bounds) {
  if (bounds.empty() || bounds.size() % sizeof(u32) != 0 || bounds.size() / sizeof(u32) > kNoId)
    return false;
  bool valid = true;
  u32 last = 0;
  for (size_t at = 0; at < bounds.size(); at += sizeof(u32)) {
    const auto bound = load<u32>(&bounds[at]);
    valid &= std::exchange(last, bound) <= bound;
    if (bound < blob.size()) valid &= !utf8::is_continuation(bytes_of(blob)[bound]);
  }
  return valid && last == blob.size() && is_text(blob);
}

}  // namespace piecemill
