// The primitives in AVX-512, for CPUs that can permute and compress bytes.
#include "simd/targets.hpp"

#ifdef PIECEMILL_X86
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                  \
    __attribute__((target("bmi,bmi2,lzcnt,popcnt,avx512bw,avx512vl,avx512vbmi,avx512vbmi2"))), \
    apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("bmi,bmi2,lzcnt,popcnt,avx512bw,avx512vl,avx512vbmi,avx512vbmi2")
// GCC 12 warns about the deliberately undefined vectors in its own headers.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace piecemill::avx512 {
namespace {

constexpr std::string_view kName = "avx512";

#include "simd/x86_narrow.hpp"

PIECEMILL_INLINE __m512i splat(u8 byte) { return _mm512_set1_epi8(static_cast<char>(byte)); }

class Block {
 public:
  PIECEMILL_INLINE static Block load(const u8* from) { return Block(_mm512_loadu_si512(from)); }
  PIECEMILL_INLINE void store(u8* to) const { _mm512_storeu_si512(to, bytes_); }

  PIECEMILL_INLINE u64 high() const { return _mm512_movepi8_mask(bytes_); }
  PIECEMILL_INLINE u64 equal(u8 value) const {
    return _mm512_cmpeq_epi8_mask(bytes_, splat(value));
  }
  PIECEMILL_INLINE u64 at_least(u8 value) const {
    return _mm512_cmpge_epu8_mask(bytes_, splat(value));
  }
  PIECEMILL_INLINE u64 continuations() const { return _mm512_cmplt_epi8_mask(bytes_, splat(0xC0)); }
  template <u8 kBit>
  PIECEMILL_INLINE u64 has() const {
    return _mm512_test_epi8_mask(bytes_, splat(kBit));
  }
  PIECEMILL_INLINE u64 in(const ByteSet& set) const {
    const __m512i low = _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load16(set.rows[0])), bytes_);
    const __m512i high = _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load16(set.rows[1])),
                                             _mm512_xor_si512(bytes_, splat(0x80)));
    const __m512i bit = _mm512_permutexvar_epi8(
        _mm512_srli_epi16(bytes_, 4), _mm512_set1_epi64(static_cast<i64>(0x8040201008040201)));
    return _mm512_test_epi8_mask(_mm512_or_si512(low, high), bit);
  }
  PIECEMILL_INLINE Block map_ascii(const u8* table) const {
    return Block(_mm512_mask2_permutex2var_epi8(_mm512_loadu_si512(table), bytes_, ~high(),
                                                _mm512_loadu_si512(table + 64)));
  }
  PIECEMILL_INLINE Block if_continuation(const Block& yes, const Block& no) const {
    return Block(_mm512_mask_blend_epi8(continuations(), no.bytes_, yes.bytes_));
  }

 private:
  PIECEMILL_INLINE explicit Block(__m512i bytes) : bytes_(bytes) {}

  __m512i bytes_;
};

struct Sixteen {
  __m512i numbers;

  PIECEMILL_INLINE static Sixteen load(const i32* from) { return {_mm512_loadu_si512(from)}; }
  PIECEMILL_INLINE static Sixteen all(i32 value) { return {_mm512_set1_epi32(value)}; }
  PIECEMILL_INLINE void store(i32* to) const { _mm512_storeu_si512(to, numbers); }
  PIECEMILL_INLINE i32 first() const { return _mm_cvtsi128_si32(_mm512_castsi512_si128(numbers)); }
  PIECEMILL_INLINE Sixteen max(const Sixteen& other) const {
    return {_mm512_max_epi32(numbers, other.numbers)};
  }
  PIECEMILL_INLINE Sixteen min(const Sixteen& other) const {
    return {_mm512_min_epi32(numbers, other.numbers)};
  }
  PIECEMILL_INLINE Sixteen minus(const Sixteen& other) const {
    return {_mm512_sub_epi32(numbers, other.numbers)};
  }
  PIECEMILL_INLINE Sixteen spread_first(i32 mask) const {
    return {_mm512_and_si512(_mm512_broadcastd_epi32(_mm512_castsi512_si128(numbers)),
                             all(mask).numbers)};
  }
  PIECEMILL_INLINE Sixteen moved_on(const Sixteen& next) const {
    return {_mm512_alignr_epi32(next.numbers, numbers, 1)};
  }
};

constexpr auto kCounting = [] {
  std::array<u8, 64> bytes{};
  for (u8 index = 0; index < 64; ++index) bytes[index] = index;
  return bytes;
}();

PIECEMILL_INLINE u32* write_positions(u64 bits, u32 base, u32* out) {
  const __m512i bases = _mm512_set1_epi32(static_cast<int>(base));
  __m512i picked = _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(&kCounting));
  u32* const end = out + std::popcount(bits);
  do {
    for (int half = 0; half < 2; ++half, out += 16) {
      _mm512_storeu_si512(
          out, _mm512_add_epi32(bases, _mm512_cvtepu8_epi32(_mm512_castsi512_si128(picked))));
      picked = _mm512_alignr_epi32(picked, picked, 4);
    }
  } while (out < end);
  return end;
}

PIECEMILL_INLINE u16* pick_characters(const u8* text, u64 leads, u16* out) {
  const __m512i six_bits = _mm512_set1_epi16(0x3F);
  for (int half = 0; half < 2; ++half, text += 32, leads >>= 32) {
    const __m512i lead = _mm512_cvtepu8_epi16(load32(text));
    const __m512i second = _mm512_and_si512(_mm512_cvtepu8_epi16(load32(text + 1)), six_bits);
    const __m512i third = _mm512_and_si512(_mm512_cvtepu8_epi16(load32(text + 2)), six_bits);
    const __m512i two = _mm512_or_si512(
        _mm512_slli_epi16(_mm512_and_si512(lead, _mm512_set1_epi16(0x1F)), 6), second);
    __m512i codes =
        _mm512_mask_mov_epi16(lead, _mm512_cmpge_epu16_mask(lead, _mm512_set1_epi16(0x80)), two);
    codes = _mm512_mask_add_epi16(codes, _mm512_cmpge_epu16_mask(lead, _mm512_set1_epi16(0xE0)),
                                  _mm512_slli_epi16(two, 6), third);
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi16(static_cast<u32>(leads), codes));
    out += std::popcount(static_cast<u32>(leads));
  }
  return out;
}

PIECEMILL_INLINE u8* pick_bytes(const u8* text, u64 kept, u8* out) {
  _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, _mm512_loadu_si512(text)));
  return out + std::popcount(kept);
}

PIECEMILL_INLINE void look_up_leads(const u8* text, u64 leads, const u8* table, u8* out) {
  // Both have room for the whole groups that are written past the last character.
  u16 codes[64 + 32];
  u8 values[64 + 8];
  const u16* const end = pick_characters(text, leads, codes);
  u8* value = values;
  for (const u16* code = codes; code < end; code += 8, value += 8) {
    for (size_t index = 0; index < 8; ++index) value[index] = table[code[index]];
  }
  _mm512_storeu_si512(
      out, _mm512_mask_expand_epi8(_mm512_loadu_si512(out), leads, _mm512_loadu_si512(values)));
}

}  // namespace

#include "simd/generic.hpp"

}  // namespace piecemill::avx512

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
