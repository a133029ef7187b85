// Reads the word cache for a group of words. Part of generic.hpp.

// Each iteration hashes one word and prefetches its cache line, then reads the line of the word
// kLinesAhead earlier. The waits for memory thus overlap with the hashing, and no branch depends on
// whether a word is found.
size_t probe(const u8* text, const u32* starts, const u32* ends, size_t words,
             const WordCache& cache, const WordCache::Slot** slots, u16* missed) {
  constexpr size_t kLinesAhead = 48;
  WordCache::Key keys[kProbedWords];
  const WordCache::Line* const lines = cache.lines();
  const u32 shift = cache.shift();
  size_t count = 0;
  const auto start_lookup = [&](size_t at) {
    const size_t start = starts[at];
    const size_t size = std::min<size_t>(ends[at] - start, WordCache::kShortBytes + 1);
    keys[at] = WordCache::Key::of(text + start, size);
    slots[at] = lines[keys[at].home(shift)].slots;
    prefetch(slots[at]);
  };
  const auto finish_lookup = [&](size_t at) {
    const auto* const line = reinterpret_cast<const WordCache::Line*>(slots[at]);
    // The mask has 16 bits for each of the line's two keys. If a key's 15 bytes all match, adding
    // one carries into its top bit, which is bit 15 or bit 31.
    const u32 found = ((equal_bytes(line->keys, keys + at) & 0x7FFF7FFF) + 0x00010001) & 0x80008000;
    // Shifted right by 27, bit 31 becomes the second slot's byte offset, and bit 15 becomes 0.
    static_assert(sizeof(WordCache::Slot) == 1U << (31 - 27));
    slots[at] =
        reinterpret_cast<const WordCache::Slot*>(reinterpret_cast<const u8*>(line) + (found >> 27));
    missed[count] = static_cast<u16>(at);
    count += size_t{found == 0};
  };
  const size_t ahead = std::min(words, kLinesAhead);
  for (size_t at = 0; at < ahead; ++at) start_lookup(at);
  for (size_t at = kLinesAhead; at < words; ++at) {
    start_lookup(at);
    finish_lookup(at - kLinesAhead);
  }
  for (size_t at = words - ahead; at < words; ++at) finish_lookup(at);
  return count;
}

size_t copy_ids(const WordCache::Slot* const* slots, size_t words, u32*& end) {
  u32* out = end;
  size_t at = 0;
  for (; at < words && slots[at]->rough_count() <= kCopiedIds; ++at) {
    const WordCache::Slot& slot = *slots[at];
    const size_t count = slot.rough_count();
    copy_eight(out, slot.ids());
    out += count;
  }
  end = out;
  return at;
}
