// Turns an automaton's state at each byte into words. Part of generic.hpp.

// A word ends at the next byte that starts one or is dropped. With spaces dropped:
//
//   text     ab,__c
//   starts   1.1..1
//   dropped  ...11.
//   ends     ..11..  and the end of the text
size_t cut_marked(const u8* states, size_t size, const MarkRules& rules, u32 base, u32* starts,
                  u32* ends) {
  u32* start = starts;
  Previous after_kept;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(states + at);
    const u64 inside = within(at, size);
    const u64 starting = block.in(rules.starting) & inside;
    const u32 position = base + static_cast<u32>(at);
    start = write_positions(starting, position, start);
    if (!rules.drops) continue;
    const u64 dropped = block.in(rules.dropping) & inside;
    ends = write_positions((starting | dropped) & after_kept(~dropped), position, ends);
  }
  if (!rules.drops) ends = std::copy(starts + 1, start, ends);
  *ends = base + static_cast<u32>(size);
  return static_cast<size_t>(start - starts);
}
