// The primitives in AVX2.
#include "simd/targets.hpp"

#ifdef PIECEMILL_X86
#include <immintrin.h>

// Only what follows is compiled for AVX2. Shared inline code, included above, stays portable.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt"))), \
                             apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,bmi,bmi2,lzcnt,popcnt")
#endif

namespace piecemill::avx2 {
namespace {

constexpr std::string_view kName = "avx2";

#include "simd/x86_narrow.hpp"

PIECEMILL_INLINE __m256i splat(u8 byte) { return _mm256_set1_epi8(static_cast<char>(byte)); }
PIECEMILL_INLINE __m256i shuffle(const u8* row, __m256i indices) {
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(row)), indices);
}

class Block {
 public:
  PIECEMILL_INLINE static Block load(const u8* from) { return {load32(from), load32(from + 32)}; }
  PIECEMILL_INLINE void store(u8* to) const {
    store32(to, low_);
    store32(to + 32, high_);
  }

  PIECEMILL_INLINE u64 high() const { return mask(low_, high_); }
  PIECEMILL_INLINE u64 equal(u8 value) const {
    return mask(_mm256_cmpeq_epi8(low_, splat(value)), _mm256_cmpeq_epi8(high_, splat(value)));
  }
  // `value` must be at least 0x80.
  PIECEMILL_INLINE u64 at_least(u8 value) const {
    const __m256i gap = splat(value - 0x80);
    return mask(_mm256_subs_epu8(low_, gap), _mm256_subs_epu8(high_, gap));
  }
  PIECEMILL_INLINE u64 continuations() const {
    return mask(_mm256_cmpgt_epi8(splat(0xC0), low_), _mm256_cmpgt_epi8(splat(0xC0), high_));
  }
  template <u8 kBit>
  PIECEMILL_INLINE u64 has() const {
    constexpr int kShift = std::countl_zero(kBit);
    return mask(_mm256_slli_epi16(low_, kShift), _mm256_slli_epi16(high_, kShift));
  }
  PIECEMILL_INLINE u64 in(const ByteSet& set) const {
    return ~mask(outside(low_, set), outside(high_, set));
  }
  PIECEMILL_INLINE Block map_ascii(const u8* table) const {
    return {lookup(low_, table), lookup(high_, table)};
  }

  PIECEMILL_INLINE Block if_continuation(const Block& yes, const Block& no) const {
    return {_mm256_blendv_epi8(no.low_, yes.low_, _mm256_cmpgt_epi8(splat(0xC0), low_)),
            _mm256_blendv_epi8(no.high_, yes.high_, _mm256_cmpgt_epi8(splat(0xC0), high_))};
  }

 private:
  PIECEMILL_INLINE Block(__m256i low, __m256i high) : low_(low), high_(high) {}

  PIECEMILL_INLINE static u64 mask(__m256i low, __m256i high) {
    return static_cast<u32>(_mm256_movemask_epi8(low)) |
           (u64{static_cast<u32>(_mm256_movemask_epi8(high))} << 32);
  }

  PIECEMILL_INLINE static __m256i outside(__m256i bytes, const ByteSet& set) {
    // A shuffle gives 0 for an index whose top bit is set, so each row covers only its own half of
    // the byte values.
    const __m256i row = _mm256_or_si256(shuffle(set.rows[0], bytes),
                                        shuffle(set.rows[1], _mm256_xor_si256(bytes, splat(0x80))));
    const __m256i bit =
        _mm256_shuffle_epi8(_mm256_set1_epi64x(static_cast<i64>(0x8040201008040201)),
                            _mm256_and_si256(_mm256_srli_epi16(bytes, 4), splat(7)));
    return _mm256_cmpeq_epi8(_mm256_and_si256(row, bit), _mm256_setzero_si256());
  }

  PIECEMILL_INLINE static __m256i two_rows(__m256i bytes, const u8* rows) {
    return _mm256_blendv_epi8(shuffle(rows, bytes), shuffle(rows + 16, bytes),
                              _mm256_slli_epi16(bytes, 3));
  }
  PIECEMILL_INLINE static __m256i four_rows(__m256i bytes, const u8* rows) {
    return _mm256_blendv_epi8(two_rows(bytes, rows), two_rows(bytes, rows + 32),
                              _mm256_slli_epi16(bytes, 2));
  }
  PIECEMILL_INLINE static __m256i lookup(__m256i bytes, const u8* table) {
    const __m256i found = _mm256_blendv_epi8(four_rows(bytes, table), four_rows(bytes, table + 64),
                                             _mm256_slli_epi16(bytes, 1));
    return _mm256_blendv_epi8(found, bytes, bytes);
  }

  __m256i low_, high_;
};

struct Sixteen {
  __m256i low, high;

  PIECEMILL_INLINE static Sixteen load(const i32* from) { return {load32(from), load32(from + 8)}; }
  PIECEMILL_INLINE static Sixteen all(i32 value) { return {lanes_of(value), lanes_of(value)}; }
  PIECEMILL_INLINE void store(i32* to) const {
    store32(to, low);
    store32(to + 8, high);
  }
  PIECEMILL_INLINE i32 first() const { return _mm_cvtsi128_si32(_mm256_castsi256_si128(low)); }
  PIECEMILL_INLINE Sixteen max(const Sixteen& other) const {
    return {_mm256_max_epi32(low, other.low), _mm256_max_epi32(high, other.high)};
  }
  PIECEMILL_INLINE Sixteen min(const Sixteen& other) const {
    return {_mm256_min_epi32(low, other.low), _mm256_min_epi32(high, other.high)};
  }
  PIECEMILL_INLINE Sixteen minus(const Sixteen& other) const {
    return {_mm256_sub_epi32(low, other.low), _mm256_sub_epi32(high, other.high)};
  }
  PIECEMILL_INLINE Sixteen spread_first(i32 mask) const {
    const __m256i spread =
        _mm256_and_si256(_mm256_broadcastd_epi32(_mm256_castsi256_si128(low)), lanes_of(mask));
    return {spread, spread};
  }
  PIECEMILL_INLINE Sixteen moved_on(const Sixteen& next) const {
    return {_mm256_alignr_epi8(_mm256_permute2x128_si256(low, high, 0x21), low, 4),
            _mm256_alignr_epi8(_mm256_permute2x128_si256(high, next.low, 0x21), high, 4)};
  }
};

#include "simd/generic_picking.hpp"

}  // namespace

#include "simd/generic.hpp"

}  // namespace piecemill::avx2

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
