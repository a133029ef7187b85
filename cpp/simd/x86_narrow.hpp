// The primitives that AVX2 and AVX-512 share. Included inside each one's namespace.

PIECEMILL_INLINE __m128i load16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
PIECEMILL_INLINE __m256i load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
PIECEMILL_INLINE void store16(void* to, __m128i bytes) {
  _mm_storeu_si128(static_cast<__m128i*>(to), bytes);
}
PIECEMILL_INLINE void store32(void* to, __m256i bytes) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), bytes);
}

PIECEMILL_INLINE __m256i widen(const u8* text) {
  return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(piecemill::load<i64>(text)));
}
PIECEMILL_INLINE __m256i widen(const u16* text) { return _mm256_cvtepu16_epi32(load16(text)); }
PIECEMILL_INLINE __m256i widen(const u32* text) { return load32(text); }

PIECEMILL_INLINE bool narrow_words(__m256i words, u8* out) {
  store16(out, _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  return _mm256_testz_si256(words, _mm256_set1_epi16(-0x80)) != 0;
}
PIECEMILL_INLINE bool narrow_ascii(const u8* text, u8* out) {
  store16(out, load16(text));
  return _mm_movemask_epi8(load16(text)) == 0;
}
PIECEMILL_INLINE bool narrow_ascii(const u16* text, u8* out) {
  return narrow_words(load32(text), out);
}
PIECEMILL_INLINE bool narrow_ascii(const u32* text, u8* out) {
  const __m256i packed = _mm256_packs_epi32(load32(text), load32(text + 8));
  return narrow_words(_mm256_permute4x64_epi64(packed, 0xD8), out);
}

PIECEMILL_INLINE __m256i lanes_of(int value) { return _mm256_set1_epi32(value); }
PIECEMILL_INLINE u32 lane_mask(__m256i lanes) {
  return static_cast<u32>(_mm256_movemask_ps(_mm256_castsi256_ps(lanes)));
}

template <class Unit>
PIECEMILL_INLINE u8* write_basic(const Unit* text, u8* out) {
  const __m256i codes = widen(text);
  const __m256i blocks = _mm256_srli_epi32(codes, 11);
  const __m256i refused = _mm256_or_si256(_mm256_cmpeq_epi32(blocks, lanes_of(0xD800 >> 11)),
                                          _mm256_cmpgt_epi32(blocks, lanes_of(0xFFFF >> 11)));
  if (lane_mask(refused) != 0) return nullptr;
  const __m256i two = _mm256_cmpgt_epi32(codes, lanes_of(0x7F));
  const __m256i three = _mm256_cmpgt_epi32(codes, lanes_of(0x7FF));
  // Each 32-bit lane gets its character's UTF-8, aligned to end at the lane's third byte.
  const __m256i last = _mm256_slli_epi32(codes, 16);
  __m256i bytes = _mm256_or_si256(_mm256_srli_epi32(codes, 12), lanes_of(0x8080E0));
  bytes = _mm256_or_si256(bytes, _mm256_and_si256(_mm256_slli_epi32(codes, 2), lanes_of(0x3F00)));
  bytes = _mm256_or_si256(bytes, _mm256_and_si256(last, lanes_of(0x3F0000)));
  bytes = _mm256_or_si256(bytes, _mm256_andnot_si256(three, lanes_of(0x4000)));
  bytes = _mm256_blendv_epi8(last, bytes, two);
  const u32 twos = lane_mask(two);
  const u32 threes = lane_mask(three);
  const u32 low = (twos & 15) | ((threes & 15) << 4);
  const u32 high = (twos >> 4) | (threes & 0xF0);
  store16(out, _mm_shuffle_epi8(_mm256_castsi256_si128(bytes), load16(kUtf8Packing.shuffles[low])));
  out += kUtf8Packing.sizes[low];
  store16(out, _mm_shuffle_epi8(_mm256_extracti128_si256(bytes, 1),
                                load16(kUtf8Packing.shuffles[high])));
  return out + kUtf8Packing.sizes[high];
}

PIECEMILL_INLINE void count_up(const u8* counts, u32 base, u32* out) {
  store32(out, _mm256_add_epi32(widen(counts), lanes_of(static_cast<int>(base))));
}

template <u32 kCount>
PIECEMILL_INLINE u32 least(const u32* numbers) {
  __m256i eight = load32(numbers);
  for (u32 at = 8; at < kCount; at += 8) eight = _mm256_min_epu32(eight, load32(numbers + at));
  __m128i four = _mm_min_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
  four = _mm_min_epu32(four, _mm_shuffle_epi32(four, 0x4E));
  return static_cast<u32>(_mm_cvtsi128_si32(_mm_min_epu32(four, _mm_shuffle_epi32(four, 0xB1))));
}

PIECEMILL_INLINE u32* pick_of_eight(const u32* numbers, u8 mask, u32* out) {
  store32(out, _mm256_permutevar8x32_epi32(load32(numbers), widen(kBitPlaces.places[mask])));
  return out + std::popcount(u32{mask});
}
