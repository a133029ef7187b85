// The instruction sets that this build has, and what their files share.
//
// Each file defines these primitives in its own namespace, before it includes generic.hpp:
//   Block          64 bytes: load, store, and tests that give a mask with a bit for each byte
//   narrow_ascii   writes 16 characters as bytes, and returns whether they are all ASCII
//   write_basic    writes 8 characters as UTF-8, or returns null to have them done one at a time,
//                  as it must for a surrogate or a character above U+FFFF
//   count_up       adds a base to each of 8 bytes, and writes the sums as 32-bit numbers
//   least          returns the minimum of 16 or 64 numbers
//   Sixteen        16 signed numbers: load, store, max, min, subtraction, and a shift by one
//   pick_of_eight  copies the numbers that an 8-bit mask selects, and returns the output's end
// It also includes generic_picking.hpp, or defines its own versions of the primitives there.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "base/utf8.hpp"
#include "simd/kernels.hpp"
#include "tables/merge_table.hpp"
#include "tables/piece_trie.hpp"

#if defined(__x86_64__) || defined(_M_X64)
#define PIECEMILL_X86
#elif defined(__aarch64__) || defined(_M_ARM64)
#define PIECEMILL_ARM
#endif

namespace piecemill {

namespace scalar {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}

PIECEMILL_INLINE u32 lowest(u64 bits) { return static_cast<u32>(std::countr_zero(bits)); }

// Shuffles that pack four characters, each in a 32-bit lane, into contiguous UTF-8. The index's low
// four bits mark the characters of two bytes or more, and its high four those of three bytes.
struct Utf8Packing {
  alignas(16) u8 shuffles[256][16] = {};
  u8 sizes[256] = {};

  constexpr Utf8Packing() {
    for (u32 index = 0; index < 256; ++index) {
      for (u32 lane = 0; lane < 4; ++lane) {
        const u32 length = 1 + ((index >> lane) & 1) + ((index >> (lane + 4)) & 1);
        for (u32 byte = 3 - length; byte < 3; ++byte) {
          shuffles[index][sizes[index]++] = static_cast<u8>((lane * 4) + byte);
        }
      }
    }
  }
};
inline constexpr Utf8Packing kUtf8Packing;

// For each 8-bit mask, the number of set bits up to and including each position.
struct RunningCounts {
  u8 counts[256][8] = {};

  constexpr RunningCounts() {
    for (u32 mask = 0; mask < 256; ++mask) {
      for (u32 bit = 0; bit < 8; ++bit) {
        counts[mask][bit] = static_cast<u8>(std::popcount(mask & ((2U << bit) - 1)));
      }
    }
  }
};
inline constexpr RunningCounts kRunningCounts;

// For each 8-bit mask, the positions of its set bits.
struct BitPlaces {
  u8 places[256][8] = {};

  constexpr BitPlaces() {
    for (u32 mask = 0; mask < 256; ++mask) {
      for (u32 bits = mask, count = 0; bits != 0; bits &= bits - 1) {
        places[mask][count++] = static_cast<u8>(std::countr_zero(bits));
      }
    }
  }
};
inline constexpr BitPlaces kBitPlaces;

}  // namespace piecemill
