// Included once by each instruction set, inside its namespace and after its primitives.

namespace {

// A mask of the bytes of the block at `at` that lie before `size`.
PIECEMILL_INLINE u64 within(size_t at, size_t size) {
  return size - at >= 64 ? ~u64{0} : (u64{1} << (size - at)) - 1;
}

// Moves a mask on by one byte, across blocks.
class Previous {
 public:
  PIECEMILL_INLINE u64 operator()(u64 mask) {
    const u64 moved = (mask << 1) | last_;
    last_ = mask >> 63;
    return moved;
  }

 private:
  u64 last_ = 0;
};

// Adds seeds to the runs that they lie in, across blocks. The carry clears each seeded run from
// its seed on, and sets the bit after it.
class Flood {
 public:
  PIECEMILL_INLINE u64 operator()(u64 runs, u64 seeds) {
    const u64 sum = runs + (seeds | carry_);
    carry_ = u64{sum < runs};
    return sum;
  }

 private:
  u64 carry_ = 0;
};

#include "simd/generic_cache.hpp"
#include "simd/generic_merge.hpp"
#include "simd/generic_pattern.hpp"
#include "simd/generic_text.hpp"

}  // namespace

// NOLINTNEXTLINE(misc-definitions-in-headers): each inclusion is in a namespace of its own.
const Kernels kKernels = {
    .name = kName,
    .from_latin1 = transcode<u8>,
    .from_ucs2 = transcode<u16>,
    .from_ucs4 = transcode<u32>,
    .is_utf8 = is_utf8,
    .to_ucs2 = to_ucs2,

    .number_characters = number_characters,
    .find_pair = find_pair,
    .map_ascii = map_ascii,
    .squeeze_spaces = squeeze_spaces,
    .classify = classify,
    .cut_spaces = cut_spaces,
    .cut_classes = cut_classes,
    .mark_pattern = mark_pattern,
    .list_bits = list_bits,
    .probe = probe,
    .merge_short = merge_short,
};
