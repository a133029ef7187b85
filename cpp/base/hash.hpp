// Fast hashes for hash tables. They can be weak, as every table also compares whole keys.
#pragma once

#include "base/common.hpp"

namespace piecemill {

// Odd multipliers that mix bits well. The first is 2^64 divided by the golden ratio.
inline constexpr u64 kGolden = 0x9E3779B97F4A7C15;
inline constexpr u64 kSilver = 0xD6E8FEB86659FD93;

// Only the high bits of the result are well mixed.
PIECEMILL_INLINE u64 hash_pair(u64 first, u64 second) {
  return (first * kGolden) + (second * kSilver);
}

// Returns the high half of the 128-bit product, which maps a hash to [0, range) without division.
PIECEMILL_INLINE u64 high_product(u64 hash, u64 range) {
#ifdef PIECEMILL_MSVC
  return __umulh(hash, range);
#else
  return static_cast<u64>((__extension__ static_cast<unsigned __int128>(hash)) * range >> 64);
#endif
}

// `words[n]` is a pair of masks that keeps the first n of 16 bytes.
struct PrefixMasks {
  u64 words[17][2] = {};
  constexpr PrefixMasks() {
    for (size_t size = 0; size <= 16; ++size) {
      for (size_t byte = 0; byte < size; ++byte) words[size][byte / 8] |= 0xFFULL << (byte % 8 * 8);
    }
  }
};
inline constexpr PrefixMasks kPrefixMasks;

// Hashes a string. It reads into the slack after the string.
PIECEMILL_INLINE u64 hash_bytes(const u8* text, size_t size) {
  u64 hash = size;
  for (; size > 16; text += 16, size -= 16) {
    hash = std::rotl(hash_pair(load<u64>(text) ^ hash, load<u64>(text + 8)), 29);
  }
  const u64* mask = kPrefixMasks.words[size];
  hash = hash_pair((load<u64>(text) & mask[0]) ^ hash, load<u64>(text + 8) & mask[1]);
  return (hash ^ (hash >> 32)) * kGolden;
}

// A cheaper hash of only the size and the first eight bytes. It also reads into the slack.
PIECEMILL_INLINE u64 hash_prefix(const u8* text, size_t size) {
  return hash_pair(load<u64>(text) & kPrefixMasks.words[size < 8 ? size : 8][0], size);
}

// Compares two strings of the same size. It reads into the slack after both.
PIECEMILL_INLINE bool same_bytes(const u8* one, const u8* other, size_t size) {
  const auto differ = [&](size_t at) { return load<u64>(one + at) ^ load<u64>(other + at); };
  u64 difference = 0;
  size_t at = 0;
  for (; size - at > 16; at += 16) difference |= differ(at) | differ(at + 8);
  const u64* mask = kPrefixMasks.words[size - at];
  return (difference | (differ(at) & mask[0]) | (differ(at + 8) & mask[1])) == 0;
}

}  // namespace piecemill
