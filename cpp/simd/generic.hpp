// Builds the table of kernels. Each instruction set's file includes this once, inside its own
// namespace and after its primitives.
//
// The kernels read text in blocks of 64 bytes. A test on a block gives a 64-bit mask, in which bit
// i is the result for byte i. The diagrams show masks in text order, low bit first, so in a diagram
// `<< 1` moves a mask to the right and an addition carries to the right.

namespace {

// A mask of the bytes of the block at `at` that lie before `size`.
PIECEMILL_INLINE u64 within(size_t at, size_t size) {
  return size - at >= 64 ? ~u64{0} : (u64{1} << (size - at)) - 1;
}

// Shifts a mask by one byte, so that each byte gets the result for the byte before it:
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

// Finds the ends of selected runs of set bits with one addition. A "seed" bit selects a run. The
// carry clears that run from the seed onwards, and sets the bit after it. Runs with no seed are
// unchanged, and a seed outside any run stays where it is:
//
//   runs    .111..11..
//   seeds   .1.......1
//   sum     ....1.11.1
//
// So `runs & ~sum` is the seeded runs, and `sum & ~runs` is the first position outside a run at or
// after each seed. A run may have at most one seed, and a seeded run must not be followed directly
// by another seed. As with `Previous`, call each object once for every block, in order.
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
    .find_paths = find_paths,
};
