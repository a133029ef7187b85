// Checks of UTF-8 in memory that has no slack, such as a caller's.
#pragma once

#include "simd/kernels.hpp"

namespace piecemill {

inline bool is_text(std::string_view text) {
  // The kernel takes all but the end, which is then its slack.
  size_t head = text.size() - std::min(text.size(), kSlack);
  for (size_t back = 0; back < 3 && head > 0 && utf8::is_continuation(bytes_of(text)[head]); ++back)
    --head;
  return kernels().is_utf8(bytes_of(text), head) && utf8::valid(text.substr(head));
}

// Whether `bounds`, which are u32s that need not be aligned, cut the blob into texts.
inline bool are_texts(std::string_view blob, std::span<const std::byte> bounds) {
  if (bounds.empty() || bounds.size() % sizeof(u32) != 0 || bounds.size() / sizeof(u32) > kNoId)
    return false;
  bool sound = true;
  u32 last = 0;
  for (size_t at = 0; at < bounds.size(); at += sizeof(u32)) {
    const auto bound = load<u32>(&bounds[at]);
    sound &= std::exchange(last, bound) <= bound;
    if (bound < blob.size()) sound &= !utf8::is_continuation(bytes_of(blob)[bound]);
  }
  return sound && last == blob.size() && is_text(blob);
}

}  // namespace piecemill
