// Cuts text into words, given the state of a pre-tokenizer's automaton at each byte. Part of
// generic.hpp.

// A word ends at the next byte that starts a word or is dropped. With spaces (_) dropped:
//
//   text     ab,__c
//   starts   1.1..1
//   dropped  ...11.
//   ends     ..11..  and the end of the text
//
// A kept byte that does not follow another kept byte always starts a word, whatever its state. So
// starts and ends pair up even if the automaton comes from a damaged file.
size_t cut_marked(const u8* text, const u8* states, size_t size, const MarkRules& rules, u32 base,
                  u32* starts, u32* ends) {
  u32* start = starts;
  Previous after_kept;
  Previous after_dropped;
  Flood dropped_characters;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(states + at);
    const u64 inside = within(at, size);
    const u64 inner = rules.splits_characters ? 0 : Block::load(text + at).continuations();
    const u32 position = base + static_cast<u32>(at);
    u64 starting = (block.in(rules.starting) & ~inner) | u64{at == 0};
    if (rules.drops) {
      u64 dropped = block.in(rules.dropping) & ~inner;
      dropped |= inner & ~dropped_characters(inner, after_dropped(dropped) & inner);
      const u64 was_kept = after_kept(~dropped);
      starting = (starting | ~was_kept) & ~dropped;
      ends = write_positions((starting | dropped) & was_kept & inside, position, ends);
    }
    start = write_positions(starting & inside, position, start);
  }
  if (!rules.drops) ends = std::copy(starts + 1, start, ends);
  *ends = base + static_cast<u32>(size);
  return static_cast<size_t>(start - starts);
}
