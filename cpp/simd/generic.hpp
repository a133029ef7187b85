// Included once by each instruction set, inside its namespace and after its primitives.

namespace {

// A mask of the bytes of the block at `at` that lie before `size`.
PIECEMILL_INLINE u64 within(size_t at, size_t size) {
  return size - at >= 64 ? ~u64{0} : (u64{1} << (size - at)) - 1;
}

PIECEMILL_INLINE u32 lowest(u64 bits) { return static_cast<u32>(std::countr_zero(bits)); }

// Writes in groups of eight whatever the count, as a loop that ends on it would mispredict.
PIECEMILL_INLINE u32* write_positions(u64 bits, u32 base, u32* out) {
  u32* const end = out + std::popcount(bits);
  const auto write_eight = [&] {
    for (int index = 0; index < 8; ++index, bits &= bits - 1) *out++ = base + lowest(bits);
  };
  write_eight();
  write_eight();
  while (out < end) write_eight();
  return end;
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

#include "simd/generic_merge.hpp"
#include "simd/generic_pattern.hpp"
#include "simd/generic_text.hpp"

}  // namespace

const Kernels kKernels = {
    kName,      from_latin1,       transcode<u16>, transcode<u32>, is_utf8,
    to_ucs2,    number_characters, find_pair,      map_ascii,      classify,
    cut_spaces, cut_classes,       mark_pattern,   list_bits,      merge_short,
};
