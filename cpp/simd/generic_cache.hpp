// The word cache's first lookup. Part of generic.hpp.
//
// All slots are asked for before any is read, and no branch depends on what they hold.

size_t probe(const u8* text, const u32* starts, const u32* ends, size_t words,
             const WordCache::Slot* slots, IdRun* runs, u16* missed) {
  WordCache::ShortKey keys[kProbedWords];
  for (size_t index = 0; index < words; ++index) {
    const u32 start = starts[index];
    keys[index] = WordCache::ShortKey::of(text + start, ends[index] - start);
    const WordCache::Slot* const slot = slots + keys[index].home();
    prefetch(slot);
    runs[index].ids = slot->ids;
  }
  u16* next = missed;
  for (size_t index = 0; index < words; ++index) {
    const auto* const slot = reinterpret_cast<const WordCache::Slot*>(runs[index].ids);
    runs[index].count = slot->key.count();
    *next = static_cast<u16>(index);
    next += size_t{!same_fifteen_bytes(&slot->key, keys + index)};
  }
  return static_cast<size_t>(next - missed);
}
