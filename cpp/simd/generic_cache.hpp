// Reads the word cache for a group of words. Part of generic.hpp.

// The first loop hashes every word and prefetches its line, so that all the waits for memory
// overlap. The second loop reads the lines, without a branch on whether a word is found.
size_t probe(const u8* text, const u32* starts, const u32* ends, size_t words,
             const ShortWords& table, const ShortWords::Entry** entries, u16* missed) {
  ShortWords::Key keys[kProbedWords];
  const ShortWords::Line* const lines = table.lines();
  const u32 shift = table.shift();
  for (size_t at = 0; at < words; ++at) {
    const size_t start = starts[at];
    const size_t size = std::min<size_t>(ends[at] - start, ShortWords::kLongest + 1);
    const ShortWords::Key key = keys[at] = ShortWords::Key::of(text + start, size);
    prefetch(entries[at] = lines[key.home(shift)].entries);
  }
  size_t count = 0;
  for (size_t at = 0; at < words; ++at) {
    const ShortWords::Key key = keys[at];
    const auto& entry = reinterpret_cast<const ShortWords::Line*>(entries[at])->candidate(key);
    entries[at] = &entry;
    missed[count] = static_cast<u16>(at);
    count += size_t{!entry.has(key)};
  }
  return count;
}

// Copying a fixed number of ids needs no branch. After an entry's own ids, that reads its key.
size_t copy_ids(const ShortWords::Entry* const* entries, size_t words, u32*& end) {
  u32* out = end;
  size_t at = 0;
  for (; at < words; ++at) {
    const auto [ids, count] = entries[at]->rough_run();
    if (count > kCopiedIds) break;
#ifdef __SANITIZE_THREAD__
    // ThreadSanitizer counts even a failed attempt to claim the key as a write.
    std::memcpy(out, ids, count * sizeof(u32));
#else
    std::memcpy(out, ids, kCopiedIds * sizeof(u32));
#endif
    out += count;
  }
  end = out;
  return at;
}
