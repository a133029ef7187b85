// Kernels that read, map and cut text. Part of generic.hpp.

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

u8* from_latin1(const u8* text, size_t size, u8* out) { return transcode(text, size, out); }

bool is_utf8(const u8* text, size_t size) {
  u64 owed = 0;
  u64 faults = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    if (((block.high() & inside) | owed) == 0) continue;
    const u64 two = block.at_least(0xC0) & inside;
    const u64 three = block.at_least(0xE0) & inside;
    const u64 four = block.at_least(0xF0) & inside;
    // Continuations lie exactly where a lead byte asks for them.
    faults |= ((two << 1) | (three << 2) | (four << 3) | owed) ^ (block.continuations() & inside);
    owed = (two >> 63) | (three >> 62) | (four >> 61);
    // Overlong forms, surrogates and values past U+10FFFF show in the first two bytes.
    const Block next = Block::load(text + at + 1);
    const u64 from_90 = next.at_least(0x90);
    const u64 from_a0 = next.at_least(0xA0);
    faults |= two & (~block.at_least(0xC2) | block.at_least(0xF5) | (block.equal(0xE0) & ~from_a0) |
                     (block.equal(0xED) & from_a0) | (block.equal(0xF0) & ~from_90) |
                     (block.equal(0xF4) & from_90));
  }
  return (faults | owed) == 0;
}

u16* to_ucs2(const u8* text, size_t size, u16* out) {
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    if ((block.at_least(0xF0) & inside) != 0) return nullptr;
    // Loops that compilers turn into vector code: a character is decoded at every byte.
    u8 bytes[66];
    std::memcpy(bytes, text + at, sizeof bytes);
    if ((block.high() & inside) == 0) {
      for (size_t index = 0; index < 64; ++index) out[index] = bytes[index];
      out += std::popcount(inside);
      continue;
    }
    u16 codes[64];
    for (size_t index = 0; index < 64; ++index) {
      const u16 lead = bytes[index];
      const auto two = static_cast<u16>(((lead & 0x1F) << 6) | (bytes[index + 1] & 0x3F));
      const auto three = static_cast<u16>((two << 6) | (bytes[index + 2] & 0x3F));
      const u16 longer = lead < 0xE0 ? two : three;
      codes[index] = lead < 0x80 ? lead : longer;
    }
    for (u64 leads = ~block.continuations() & inside; leads != 0; leads &= leads - 1) {
      *out++ = codes[lowest(leads)];
    }
  }
  return out;
}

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
    u64 unusual = images.high() & within(at, size);
    if (unusual == 0) continue;
    unusual &= ~block.continuations();
    u64 certain = unusual & (~block.high() | block.at_least(0xF0));
    for (u64 rest = unusual & ~certain; rest != 0; rest &= rest - 1) {
      const u32 offset = lowest(rest);
      certain |= u64{flags[utf8::peek_basic(text + at + offset)] != 0} << offset;
    }
    for (; certain != 0; certain &= certain - 1) {
      *flagged++ = static_cast<u32>(at) + lowest(certain);
    }
  }
  return flagged;
}

void classify(const u8* text, size_t size, const u8* table, u8* classes) {
  u64 high = 0;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    block.map_ascii(table).store(classes + at);
    high |= block.high();
  }
  if (high == 0) return;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 leads = block.at_least(0xC0) & within(at, size);
    if (leads == 0) continue;
    const u64 astral = leads & block.at_least(0xF0);
    for (u64 rest = leads & ~astral; rest != 0; rest &= rest - 1) {
      const size_t lead = at + lowest(rest);
      const u8 value = table[utf8::peek_basic(text + lead)];
      const size_t last = lead + 1 + size_t{text[lead] >= 0xE0};
      classes[lead] = classes[lead + 1] = classes[last] = value;
    }
    for (u64 rest = astral; rest != 0; rest &= rest - 1) {
      const size_t lead = at + lowest(rest);
      std::memset(classes + lead, table[utf8::peek(text + lead)], 4);
    }
  }
}

size_t cut_spaces(const u8* text, size_t size, const SpaceRules& rules, u32 base, u32* starts,
                  u32* ends) {
  u32* start = starts;
  u32* end = ends;
  Previous after_solid;
  Previous after_joiner;
  Previous after_barrier;
  for (size_t at = 0; at < size; at += 64) {
    const Block block = Block::load(text + at);
    const u64 inside = within(at, size);
    const u64 spaces = block.equal(' ');
    const u32 position = base + static_cast<u32>(at);
    u64 cuts = spaces;
    if (rules.mode == SpaceRules::kDropLone) {
      const u64 next_solid = ~Block::load(text + at + 1).equal(' ') & within(at + 1, size);
      cuts = (spaces & next_solid) | (u64{at == 0} & ~spaces);
      end = write_positions(spaces & after_solid(~spaces) & inside, position, end);
    } else {
      if (rules.mode == SpaceRules::kUnspanned) {
        const u64 barriers = block.in(rules.barriers);
        cuts &= ~after_joiner(block.in(rules.before_space));
        cuts |= barriers | after_barrier(barriers);
      }
      cuts |= u64{at == 0};
    }
    start = write_positions(cuts & inside, position, start);
  }
  const auto count = static_cast<size_t>(start - starts);
  if (rules.mode != SpaceRules::kDropLone) end = std::copy(starts + 1, start, ends);
  *end = base + static_cast<u32>(size);
  return count;
}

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
