// Kernels that read, map and cut text. Part of generic.hpp; kernels.hpp documents each one. A
// "lead" is the first byte of a character. In the diagrams, _ is a space.

// Converts to UTF-8 in the widest step that applies: 16 ASCII characters, 8 characters up to
// U+FFFF, or one character of any kind.
template <class Unit>
u8* transcode(const Unit* text, size_t size, u8* out) {
  const auto one_by_one = [&out](const Unit* units, size_t count) {
    for (size_t index = 0; index < count; ++index) {
      const u32 code = units[index];
      if (utf8::is_surrogate(code) || code >= utf8::kCodePoints) return false;
      out = utf8::write(code, out);
    }
    return true;
  };
  const auto eight = [&](const Unit* units) {
    u8* end = write_basic(units, out);
    if (end == nullptr) return one_by_one(units, 8);
    out = end;
    return true;
  };
  size_t at = 0;
  for (; at + 16 <= size; at += 16) {
    if (narrow_ascii(text + at, out)) {
      out += 16;
    } else if (!eight(text + at) || !eight(text + at + 8)) {
      return nullptr;
    }
  }
  return one_by_one(text + at, size - at) ? out : nullptr;
}

bool is_utf8(const u8* text, size_t size) {
  // The continuation bytes that the previous block's last characters require in this block.
  u64 deferred = 0;
  u64 faults = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    if (((block.high() & inside) | deferred) == 0) continue;
    const u64 two = block.at_least(0xC0) & inside;
    const u64 three = block.at_least(0xE0) & inside;
    const u64 four = block.at_least(0xF0) & inside;
    // Continuation bytes must be exactly where a lead requires them. `two` marks the leads of
    // characters with two bytes or more, and `three` of those with three or more:
    //
    //   "aé€"       61 C3 A9 E2 82 AC
    //   two << 1     .  .  1  .  1  .
    //   three << 2   .  .  .  .  .  1
    faults |=
        ((two << 1) | (three << 2) | (four << 3) | deferred) ^ (block.continuations() & inside);
    deferred = (two >> 63) | (three >> 62) | (four >> 61);
    // Overlong forms, surrogates and values past U+10FFFF show in the first two bytes.
    const Block next = Block::load(text + at + 1);
    const u64 from_90 = next.at_least(0x90);
    const u64 from_a0 = next.at_least(0xA0);
    faults |= two & (~block.at_least(0xC2) | block.at_least(0xF5) | (block.equal(0xE0) & ~from_a0) |
                     (block.equal(0xED) & from_a0) | (block.equal(0xF0) & ~from_90) |
                     (block.equal(0xF4) & from_90));
  }
  return (faults | deferred) == 0;
}

u16* to_ucs2(const u8* text, size_t size, u16* out) {
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    if ((block.at_least(0xF0) & inside) != 0) return nullptr;
    if ((block.high() & inside) != 0) {
      out = pick_characters(text + at, ~block.continuations() & inside, out);
      continue;
    }
    // All ASCII: the bytes only need widening.
    u8 bytes[64];
    block.store(bytes);
    for (size_t index = 0; index < 64; ++index) out[index] = bytes[index];
    out += std::popcount(inside);
  }
  return out;
}

// A byte's character index is the number of leads up to and including it, minus one. A table does
// the counting for 8 bytes at a time.
u32 number_characters(const u8* text, size_t size, u32 first, u32* indices) {
  for (size_t at = 0; at < size; at += 64) {
    const u64 leads = ~Block::load(text + at).continuations() & within(at, size);
    for (size_t group = 0; group < 64; group += 8) {
      const u8* counts = kRunningCounts.counts[(leads >> group) & 0xFF];
      count_up(counts, first - 1, indices + at + group);
      first += counts[7];
    }
  }
  return first;
}

size_t find_pair(const u8* text, size_t at, size_t size, const ByteSet& first,
                 const ByteSet& second) {
  for (; at < size; at += 64) {
    const u64 firsts = Block::load(text + at).in(first);
    if (firsts == 0) continue;
    const u64 pairs = firsts & Block::load(text + at + 1).in(second);
    if (pairs != 0) return std::min(at + lowest(pairs), size);
  }
  return size;
}

u32* map_ascii(const u8* text, size_t size, const u8* ascii, const u8* flags, u8* mapped,
               u32* flagged) {
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const Block images = block.map_ascii(ascii);
    images.store(mapped + at);
    // After mapping, the top bit is set in non-ASCII bytes and in ASCII bytes that the table cannot
    // map. Such ASCII and all four-byte characters are always listed. Other characters are listed
    // only if they have a flag.
    u64 unmapped = images.high() & within(at, size);
    if (unmapped == 0) continue;
    unmapped &= ~block.continuations();
    u64 listed = unmapped & (~block.high() | block.at_least(0xF0));
    u8 found[65] = {};
    look_up_leads(text + at, unmapped & ~listed, flags, found);
    listed |= ~Block::load(found).equal(0);
    for (; listed != 0; listed &= listed - 1) {
      *flagged++ = static_cast<u32>(at) + lowest(listed);
    }
  }
  return flagged;
}

u8* squeeze_spaces(const u8* text, size_t size, u8* out) {
  Previous after_space;
  for (size_t at = 0; at < size; at += 64) {
    const u64 spaces = Block::load(text + at).equal(' ');
    out = pick_bytes(text + at, ~(spaces & after_space(spaces)) & within(at, size), out);
  }
  return out;
}

bool classify_leads(const u8* text, size_t size, const u8* table, u8* classes) {
  u64 high = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    block.map_ascii(table).store(classes + at);
    const u64 leads = block.at_least(0xC0) & within(at, size);
    if (leads == 0) continue;
    high |= leads;
    look_up_leads(text + at, leads, table, classes + at);
    for (u64 astral = leads & block.at_least(0xF0); astral != 0; astral &= astral - 1) {
      classes[at + lowest(astral)] = table[utf8::peek(text + at + lowest(astral))];
    }
  }
  return high != 0;
}

void classify(const u8* text, size_t size, const u8* table, u8* classes) {
  if (!classify_leads(text, size, table, classes)) return;
  // Copy each lead's class to its continuation bytes. Going through the blocks backwards avoids
  // reading what was just written. For each position, `pending` is the byte reached so far by
  // stepping back, which stops at the lead. Up to three bytes before `text` and `classes` are read,
  // but not used.
  for (size_t at = (size - 1) / 64 * 64;; at -= 64) {
    if (const Block block = Block::load(text + at); block.continuations() != 0) {
      Block spread = Block::load(classes + at);
      Block pending = block;
      for (size_t back = 1; back <= 3; ++back) {
        spread = pending.if_continuation(Block::load(classes + at - back), spread);
        pending = pending.if_continuation(Block::load(text + at - back), pending);
      }
      spread.store(classes + at);
    }
    if (at == 0) return;
  }
}

// Each word includes the space before it, and ends where the next starts, except with kDropLone:
//
//   text        ab___cd_e
//   kEvery      1.111..1.
//   kUnspanned  1.1....1.  if tokens have a space before a space, but never a letter
//   kDropLone   1...1..1.
//     its ends  ..1....1.
size_t cut_spaces(const u8* text, size_t size, const SpaceRules& rules, u32 base, u32* starts,
                  u32* ends) {
  u32* start = starts;
  u32* end = ends;
  Previous after_non_space;
  Previous after_joiner;
  Previous after_barrier;
  Previous after_part[2];
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    const u64 spaces = block.equal(' ');
    const u32 position = base + static_cast<u32>(at);
    // Cuts inside words, between two bytes that no token has side by side.
    u64 parts = 0;
    for (size_t rule = 0; rule < 2 && rules.in_parts; ++rule) {
      parts |=
          after_part[rule](block.in(rules.part_ends[rule])) & block.in(rules.part_starts[rule]);
    }
    u64 cuts = spaces;
    if (rules.mode == SpaceRules::kDropLone) {
      const u64 next_non_space = ~Block::load(text + at + 1).equal(' ') & within(at + 1, size);
      cuts = (spaces & next_non_space) | (u64{at == 0} & ~spaces);
      end = write_positions(((spaces & after_non_space(~spaces)) | parts) & inside, position, end);
    } else {
      if (rules.mode == SpaceRules::kUnspanned) {
        // Do not cut before a space if some token joins the previous byte to a space. Cut on both
        // sides of a barrier.
        const u64 barriers = block.in(rules.barriers);
        cuts &= ~after_joiner(block.in(rules.before_space));
        cuts |= barriers | after_barrier(barriers);
      }
      cuts |= u64{at == 0};
    }
    start = write_positions((cuts | parts) & inside, position, start);
  }
  const auto count = static_cast<size_t>(start - starts);
  if (rules.mode != SpaceRules::kDropLone) end = std::copy(starts + 1, start, ends);
  *end = base + static_cast<u32>(size);
  return count;
}

// A word is a run of kept characters of one kind, or one kAlone character. With spaces dropped
// and punctuation alone:
//
//   text    ab,,c__d
//   kept    11111..1
//   breaks  ..111...
//   starts  1.111..1
//   ends    ..1111..  and the end of the text
size_t cut_classes(const u8* text, const u8* classes, size_t size, u32 base, u32* starts,
                   u32* ends) {
  u32* start = starts;
  Previous after_kept;
  Previous after_alone;
  Previous after_second;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(classes + at);
    const u64 inside = within(at, size);
    const u64 kept = ~block.has<word_class::kDropped>();
    const u64 alone = block.has<word_class::kAlone>();
    const u64 second = block.has<word_class::kSecondKind>();
    const u64 was_kept = after_kept(kept);
    const u64 leads = ~Block::load(text + at).continuations();
    const u64 breaks = (leads & (alone | after_alone(alone))) | (second ^ after_second(second));
    const u32 position = base + static_cast<u32>(at);
    start = write_positions(kept & (breaks | ~was_kept) & inside, position, start);
    ends = write_positions(was_kept & (breaks | ~kept) & inside, position, ends);
  }
  *ends = base + static_cast<u32>(size);
  return static_cast<size_t>(start - starts);
}

u32* list_bits(const u64* bits, size_t words, u32 base, u32* out) {
  for (size_t word = 0; word < words; ++word, base += 64) {
    out = write_positions(bits[word], base, out);
  }
  return out;
}
