// The word cache's first lookup. Part of generic.hpp.
//
// All slots are asked for before any is read, and no branch depends on what they hold.

size_t probe(const u8* text, const u32* starts, const u32* ends, size_t words,
             const WordCache& cache, IdRun* runs, u16* missed) {
  const WordCache::Line* const lines = cache.lines();
  const u32* const log = cache.log();
  const u32 shift = cache.shift();
  WordCache::ShortKey keys[kProbedWords];
  for (size_t index = 0; index < words; ++index) {
    const u32 start = starts[index];
    keys[index] = WordCache::ShortKey::of(text + start, ends[index] - start);
    const WordCache::Line* const line = lines + keys[index].home(shift);
    prefetch(line);
    runs[index].ids = line->slots[0].ids;
  }
  u16* next = missed;
  for (size_t index = 0; index < words; ++index) {
    const auto* slot = reinterpret_cast<const WordCache::Slot*>(runs[index].ids);
    slot += size_t{!same_fifteen_bytes(&slot->key, keys + index)};
    const u32 count = slot->key.count();
    runs[index] = {slot->ids, count};
    if (count > WordCache::kShortIds) runs[index].ids = log + slot->ids[0];
    *next = static_cast<u16>(index);
    next += size_t{!same_fifteen_bytes(&slot->key, keys + index)};
  }
  return static_cast<size_t>(next - missed);
}
