// The primitives in NEON, which every 64-bit Arm CPU has.
#include "simd/targets.hpp"

#ifdef PIECEMILL_ARM
#include <arm_neon.h>

namespace piecemill::neon {
namespace {

constexpr std::string_view kName = "neon";

PIECEMILL_INLINE uint8x16_t bit_of_each_byte() {
  return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
}

class Block {
 public:
  PIECEMILL_INLINE static Block load(const u8* from) { return Block(vld1q_u8_x4(from)); }
  PIECEMILL_INLINE void store(u8* to) const { vst1q_u8_x4(to, parts_); }

  PIECEMILL_INLINE u64 equal(u8 value) const {
    return where([value](uint8x16_t bytes) { return vceqq_u8(bytes, vdupq_n_u8(value)); });
  }
  PIECEMILL_INLINE u64 at_least(u8 value) const {
    return where([value](uint8x16_t bytes) { return vcgeq_u8(bytes, vdupq_n_u8(value)); });
  }
  PIECEMILL_INLINE u64 high() const { return at_least(0x80); }
  PIECEMILL_INLINE u64 continuations() const {
    return where(
        [](uint8x16_t bytes) { return vcltq_s8(vreinterpretq_s8_u8(bytes), vdupq_n_s8(-64)); });
  }
  template <u8 kBit>
  PIECEMILL_INLINE u64 has() const {
    return where([](uint8x16_t bytes) { return vtstq_u8(bytes, vdupq_n_u8(kBit)); });
  }
  PIECEMILL_INLINE u64 in(const ByteSet& set) const {
    const uint8x16x2_t rows = {{vld1q_u8(set.rows[0]), vld1q_u8(set.rows[1])}};
    return where([rows](uint8x16_t bytes) {
      const uint8x16_t row = vqtbl2q_u8(rows, vsliq_n_u8(bytes, vshrq_n_u8(bytes, 7), 4));
      return vtstq_u8(row, vqtbl1q_u8(bit_of_each_byte(), vshrq_n_u8(bytes, 4)));
    });
  }
  PIECEMILL_INLINE Block map_ascii(const u8* table) const {
    const uint8x16x4_t low = vld1q_u8_x4(table);
    const uint8x16x4_t high = vld1q_u8_x4(table + 64);
    Block mapped = *this;
    for (uint8x16_t& bytes : mapped.parts_.val) {
      bytes = vqtbx4q_u8(vqtbx4q_u8(bytes, low, bytes), high, vsubq_u8(bytes, vdupq_n_u8(64)));
    }
    return mapped;
  }

  PIECEMILL_INLINE Block if_continuation(const Block& yes, Block no) const {
    for (int part = 0; part < 4; ++part) {
      const uint8x16_t chosen = vcltq_s8(vreinterpretq_s8_u8(parts_.val[part]), vdupq_n_s8(-64));
      no.parts_.val[part] = vbslq_u8(chosen, yes.parts_.val[part], no.parts_.val[part]);
    }
    return no;
  }

 private:
  explicit Block(uint8x16x4_t parts) : parts_(parts) {}

  template <class Test>
  PIECEMILL_INLINE u64 where(const Test& test) const {
    const auto bits = [&](int part) {
      return vandq_u8(test(parts_.val[part]), bit_of_each_byte());
    };
    const uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits(0), bits(1)), vpaddq_u8(bits(2), bits(3)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }

  uint8x16x4_t parts_;
};

// Loads eight characters as 16-bit numbers. A character above U+FFFF becomes U+FFFF.
PIECEMILL_INLINE uint16x8_t words_of(const u8* text) { return vmovl_u8(vld1_u8(text)); }
PIECEMILL_INLINE uint16x8_t words_of(const u16* text) { return vld1q_u16(text); }
PIECEMILL_INLINE uint16x8_t words_of(const u32* text) {
  return vcombine_u16(vqmovn_u32(vld1q_u32(text)), vqmovn_u32(vld1q_u32(text + 4)));
}

template <class Unit>
PIECEMILL_INLINE bool narrow_ascii(const Unit* text, u8* out) {
  const uint8x16_t bytes = vcombine_u8(vqmovn_u16(words_of(text)), vqmovn_u16(words_of(text + 8)));
  vst1q_u8(out, bytes);
  return vmaxvq_u8(bytes) < 0x80;
}

PIECEMILL_INLINE u8* write_four(uint32x4_t codes, u8* out) {
  const uint32x4_t two = vcgtq_u32(codes, vdupq_n_u32(0x7F));
  const uint32x4_t three = vcgtq_u32(codes, vdupq_n_u32(0x7FF));
  // Each 32-bit lane gets its character's UTF-8, aligned to end at the lane's third byte.
  const uint32x4_t last = vshlq_n_u32(codes, 16);
  uint32x4_t bytes = vorrq_u32(vshrq_n_u32(codes, 12), vdupq_n_u32(0x8080E0));
  bytes = vorrq_u32(bytes, vandq_u32(vshlq_n_u32(codes, 2), vdupq_n_u32(0x3F00)));
  bytes = vorrq_u32(bytes, vandq_u32(last, vdupq_n_u32(0x3F0000)));
  bytes = vbslq_u32(two, vorrq_u32(bytes, vbicq_u32(vdupq_n_u32(0x4000), three)), last);
  constexpr u32 kLaneBits[] = {1, 2, 4, 8};
  const uint32x4_t bits = vld1q_u32(kLaneBits);
  const u32 index = vaddvq_u32(vsliq_n_u32(vandq_u32(two, bits), vandq_u32(three, bits), 4));
  vst1q_u8(out, vqtbl1q_u8(vreinterpretq_u8_u32(bytes), vld1q_u8(kUtf8Packing.shuffles[index])));
  return out + kUtf8Packing.sizes[index];
}

template <class Unit>
PIECEMILL_INLINE u8* write_basic(const Unit* text, u8* out) {
  const uint16x8_t words = words_of(text);
  const uint16x8_t surrogates = vceqq_u16(vshrq_n_u16(words, 11), vdupq_n_u16(0xD800 >> 11));
  if (vmaxvq_u16(vorrq_u16(words, surrogates)) == 0xFFFF) return nullptr;
  return write_four(vmovl_high_u16(words), write_four(vmovl_u16(vget_low_u16(words)), out));
}

PIECEMILL_INLINE void count_up(const u8* counts, u32 base, u32* out) {
  const uint16x8_t words = words_of(counts);
  vst1q_u32(out, vaddw_u16(vdupq_n_u32(base), vget_low_u16(words)));
  vst1q_u32(out + 4, vaddw_high_u16(vdupq_n_u32(base), words));
}

template <u32 kCount>
PIECEMILL_INLINE u32 least(const u32* numbers) {
  uint32x4_t four = vld1q_u32(numbers);
  for (u32 at = 4; at < kCount; at += 4) four = vminq_u32(four, vld1q_u32(numbers + at));
  return vminvq_u32(four);
}

struct Sixteen {
  int32x4_t a, b, c, d;

  PIECEMILL_INLINE static Sixteen load(const i32* from) {
    return {vld1q_s32(from), vld1q_s32(from + 4), vld1q_s32(from + 8), vld1q_s32(from + 12)};
  }
  PIECEMILL_INLINE static Sixteen all(int32x4_t four) { return {four, four, four, four}; }
  PIECEMILL_INLINE static Sixteen all(i32 value) { return all(vdupq_n_s32(value)); }
  // In Clang this is a macro, which would split its argument at the commas without parentheses.
  PIECEMILL_INLINE void store(i32* to) const { vst1q_s32_x4(to, (int32x4x4_t{{a, b, c, d}})); }
  PIECEMILL_INLINE i32 first() const { return vgetq_lane_s32(a, 0); }
  PIECEMILL_INLINE Sixteen max(const Sixteen& other) const {
    return {vmaxq_s32(a, other.a), vmaxq_s32(b, other.b), vmaxq_s32(c, other.c),
            vmaxq_s32(d, other.d)};
  }
  PIECEMILL_INLINE Sixteen min(const Sixteen& other) const {
    return {vminq_s32(a, other.a), vminq_s32(b, other.b), vminq_s32(c, other.c),
            vminq_s32(d, other.d)};
  }
  PIECEMILL_INLINE Sixteen minus(const Sixteen& other) const {
    return {vsubq_s32(a, other.a), vsubq_s32(b, other.b), vsubq_s32(c, other.c),
            vsubq_s32(d, other.d)};
  }
  PIECEMILL_INLINE Sixteen spread_first(i32 mask) const {
    return all(vandq_s32(vdupq_laneq_s32(a, 0), vdupq_n_s32(mask)));
  }
  PIECEMILL_INLINE Sixteen moved_on(const Sixteen& next) const {
    return {vextq_s32(a, b, 1), vextq_s32(b, c, 1), vextq_s32(c, d, 1), vextq_s32(d, next.a, 1)};
  }
};

#include "simd/generic_picking.hpp"
#include "simd/portable_narrow.hpp"

}  // namespace

#include "simd/generic.hpp"

}  // namespace piecemill::neon
#endif
