// Included once by each instruction set, inside its namespace and after its primitives.
//
// The kernels take text in blocks of 64 bytes, and ask about a block with masks: bit i is the
// answer for byte i. Drawings show a mask in the text's order, low bit first, so there `<< 1`
// moves it to the right and an addition carries to the right.

namespace {

// A mask of the bytes of the block at `at` that lie before `size`.
PIECEMILL_INLINE u64 within(size_t at, size_t size) {
  return size - at >= 64 ? ~u64{0} : (u64{1} << (size - at)) - 1;
}

// Moves a mask on by one byte, so that each byte gets the answer for the byte before it:
//
//   mask    11..1.
//   result  .11..1
//
// It keeps the last bit for the next block, so call each object once for every block, in order.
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

// Runs through a whole run of bits with one addition. The carry clears each seeded run from its
// seed on, and sets the bit after it. Other runs stay, and so does a seed outside any run:
//
//   runs    .111..11..
//   seeds   .1.......1
//   sum     ....1.11.1
//
// So `runs & ~sum` is the seeded runs, and `sum & ~runs` is where each seed came out. A run may
// have one seed at most, and none just after it if it has one. Call it as `Previous` is called.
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
#include "simd/generic_lattice.hpp"
#include "simd/generic_marks.hpp"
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
    .classify_leads = classify_leads,
    .cut_spaces = cut_spaces,
    .cut_classes = cut_classes,
    .cut_marked = cut_marked,
    .mark_pattern = mark_pattern,
    .list_bits = list_bits,
    .probe = probe,
    .copy_ids = copy_ids,
    .rank_pairs = rank_pairs,
    .merge_narrow = merge_runs<kNarrowLane>,
    .merge_wide = merge_runs<kWideLane>,
    .find_pieces = find_pieces,
    .find_ways = find_ways,
};
