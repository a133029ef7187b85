// The primitives that select items by a mask, for instruction sets with no compress instruction.
//
// They process whole groups of items whatever the count, because the end of a loop over the exact
// count would be mispredicted.

// Calls pick(n, position of the nth set bit) in groups of 8 calls, with at least one group. The
// extra calls after the last bit get position 64, and whatever they write lies past the result.
template <class Pick>
PIECEMILL_INLINE void for_groups(u64 bits, const Pick& pick) {
  const auto count = static_cast<size_t>(std::popcount(bits));
  for (size_t done = 0; done == 0 || done < count; done += 8) {
    for (size_t index = 0; index < 8; ++index, bits &= bits - 1) pick(done + index, lowest(bits));
  }
}

PIECEMILL_INLINE u32* write_positions(u64 bits, u32 base, u32* out) {
  for (u32 group = 0; group < 64; group += 8) {
    const auto byte = static_cast<u8>(bits >> group);
    count_up(kBitPlaces.places[byte], base + group, out);
    out += std::popcount(u32{byte});
  }
  return out;
}

// Decodes a character of up to three bytes at each of 64 positions, whether or not one starts
// there. Compilers vectorize this loop.
PIECEMILL_INLINE void decode_everywhere(const u8* text, u16 (&codes)[65]) {
  for (size_t index = 0; index < 64; ++index) {
    const u16 lead = text[index];
    const auto two = static_cast<u16>(((lead & 0x1F) << 6) | (text[index + 1] & 0x3F));
    const auto three = static_cast<u16>((two << 6) | (text[index + 2] & 0x3F));
    const u16 longer = lead < 0xE0 ? two : three;
    codes[index] = lead < 0x80 ? lead : longer;
  }
  // The extra calls of `for_groups` read this entry.
  codes[64] = 0;
}

PIECEMILL_INLINE u16* pick_characters(const u8* text, u64 leads, u16* out) {
  u16 codes[65];
  decode_everywhere(text, codes);
  for_groups(leads, [&](size_t index, u32 at) { out[index] = codes[at]; });
  return out + std::popcount(leads);
}

// `leads` marks the first bytes of characters up to U+FFFF. Writes each one's value from `table` to
// the same position of `out`. It may also write out[64].
PIECEMILL_INLINE void look_up_leads(const u8* text, u64 leads, const u8* table, u8* out) {
  u16 codes[65];
  decode_everywhere(text, codes);
  for_groups(leads, [&](size_t /*index*/, u32 at) { out[at] = table[codes[at]]; });
}

// Copies the bytes that `kept` marks, one run at a time, which suits masks with few gaps.
PIECEMILL_INLINE u8* pick_bytes(const u8* text, u64 kept, u8* out) {
  while (kept != 0) {
    const u32 start = lowest(kept);
    Block::load(text + start).store(out);
    out += std::countr_one(kept >> start);
    // The carry clears this run.
    kept &= kept + (u64{1} << start);
  }
  return out;
}
