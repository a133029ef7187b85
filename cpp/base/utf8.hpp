// UTF-8 encoding and decoding. Only `valid` and `valid_length` accept text that may be malformed.
#pragma once

#include <string>

#include "base/common.hpp"

namespace piecemill::utf8 {

inline constexpr u32 kCodePoints = 0x110000;
inline constexpr u32 kBasicPlane = 0x10000;

PIECEMILL_INLINE bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }
PIECEMILL_INLINE bool is_surrogate(u32 code) { return (code & ~0x7FFU) == 0xD800; }
inline bool is_character(u32 code) { return code < kCodePoints && !is_surrogate(code); }

PIECEMILL_INLINE u32 length_from_lead(u8 lead) {
  return 1U + u32{lead >= 0xC0} + u32{lead >= 0xE0} + u32{lead >= 0xF0};
}

// Returns the character at `at` and moves past it.
PIECEMILL_INLINE u32 next(const u8*& at) {
  const u32 lead = *at++;
  if (lead < 0x80) return lead;
  u32 code = (lead << 6) + *at++;
  if (lead < 0xE0) return code - 0x3080;
  code = (code << 6) + *at++;
  if (lead < 0xF0) return code - 0xE2080;
  return (code << 6) + *at++ - 0x3C82080;
}

PIECEMILL_INLINE u32 peek(const u8* at) { return next(at); }

// Where the character that ends at `end` starts.
PIECEMILL_INLINE size_t previous(const u8* text, size_t end) {
  --end;
  while (is_continuation(text[end])) --end;
  return end;
}

PIECEMILL_INLINE u8* write(u32 code, u8* out) {
  if (code < 0x80) {
    *out++ = static_cast<u8>(code);
    return out;
  }
  if (code < 0x800) {
    *out++ = static_cast<u8>(0xC0 | (code >> 6));
  } else {
    if (code < kBasicPlane) {
      *out++ = static_cast<u8>(0xE0 | (code >> 12));
    } else {
      *out++ = static_cast<u8>(0xF0 | (code >> 18));
      *out++ = static_cast<u8>(0x80 | ((code >> 12) & 0x3F));
    }
    *out++ = static_cast<u8>(0x80 | ((code >> 6) & 0x3F));
  }
  *out++ = static_cast<u8>(0x80 | (code & 0x3F));
  return out;
}

inline void append(u32 code, std::string& text) {
  u8 bytes[4];
  text += view_of(bytes, static_cast<size_t>(write(code, bytes) - bytes));
}

template <class Visit>
PIECEMILL_INLINE void for_each(std::string_view text, const Visit& visit) {
  const u8* at = bytes_of(text);
  for (const u8* end = at + text.size(); at < end;) visit(next(at));
}

inline size_t count(std::string_view text) {
  size_t characters = 0;
  for (const char byte : text) characters += size_t{!is_continuation(static_cast<u8>(byte))};
  return characters;
}

// The length of the well-formed character at the start of the text, or 0 if there is none.
inline u32 valid_length(const u8* text, size_t size) {
  if (size == 0) return 0;
  if (text[0] < 0x80) return 1;
  const u32 length = length_from_lead(text[0]);
  if (text[0] < 0xC2 || text[0] > 0xF4 || length > size) return 0;
  for (u32 index = 1; index < length; ++index) {
    if (!is_continuation(text[index])) return 0;
  }
  constexpr u32 kLeast[] = {0, 0, 0x80, 0x800, kBasicPlane};
  const u32 code = peek(text);
  return code >= kLeast[length] && code < kCodePoints && !is_surrogate(code) ? length : 0;
}

inline bool valid(std::string_view text) {
  const u8* at = bytes_of(text);
  for (size_t left = text.size(); left > 0;) {
    const bool ascii = left >= 8 && (load<u64>(at) & 0x8080808080808080) == 0;
    const u32 length = ascii ? 8 : valid_length(at, left);
    if (length == 0) return false;
    at += length;
    left -= length;
  }
  return true;
}

}  // namespace piecemill::utf8
