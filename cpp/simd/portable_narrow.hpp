// The primitives that scalar code and NEON share. Included inside each one's namespace.

PIECEMILL_INLINE u32* pick_of_eight(const u32* numbers, u8 mask, u32* out) {
  for (size_t index = 0; index < 8; ++index) out[index] = numbers[kBitPlaces.places[mask][index]];
  return out + std::popcount(u32{mask});
}
