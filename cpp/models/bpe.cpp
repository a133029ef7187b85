// Encodes words with BPE: first the fast path, then the exact path. bpe_build.cpp builds the
// tables.
#include "models/bpe.hpp"

namespace piecemill {

u32* Bpe::write_bytes(Word word, u32* out) const {
  const u32* const units = units_.data();
  const WholeCharacters::View characters = whole_characters_.view();
  u32 plain = kPlain;
  const auto write_byte = [&](u8 byte) {
    plain &= units[byte];
    *out++ = (units[byte] - 1) & kNoId;
  };
  const u8* at = bytes_of(word);
  // At the word's edges, the neighbouring byte is outside the word. That is harmless: a false
  // conflict only makes the character start from its bytes, which gives the same ids.
  const auto write_character = [&]<size_t kLength>(u32 code) {
    if (const u32 whole = characters.token(code, at[-1], at[kLength]); whole != kNoId) {
      *out++ = whole;
    } else {
      for (size_t byte = 0; byte < kLength; ++byte) write_byte(at[byte]);
    }
    at += kLength;
  };
  for (const u8* const end = at + word.size(); at < end;) {
    // A pre-tokenizer that runs after ByteLevel can end a word inside a character.
    if (const u32 lead = *at; lead - 0xE0 < 0x10 && end - at >= 3) {
      write_character.operator()<3>((lead << 12) + (at[1] * 64U) + at[2] - 0xE2080);
    } else if (lead - 0xC0 < 0x20 && end - at >= 2) {
      write_character.operator()<2>((lead << 6) + at[1] - 0x3080);
    } else {
      write_byte(*at++);
    }
  }
  return plain != 0 ? out : nullptr;
}

// A vocabulary has only some of the characters of a large script such as Chinese. In such text,
// tokens and byte fallback alternate unpredictably, so this loop chooses between them without a
// branch.
u32* Bpe::write_characters(Word word, u32* out, bool& may_merge) const {
  const u32* const units = units_.data();
  const u32* const byte_ids = vocab().byte_ids.data();
  const u32 if_missing = plain_byte_fallback_ ? kPlain : 0;
  u32 plain = kPlain;
  u32 before = 0;
  u32 joins = 0;
  const u8* at = bytes_of(word);
  for (const u8* end = at + word.size(); at < end;) {
    const u8* const start = at;
    const u32 entry = units[utf8::next(at)];
    if (at - start < 3 && entry >= kPlain) {
      *out++ = (entry - 1) & kNoId;
    } else {
      for (size_t byte = 1; byte < 4; ++byte) out[byte] = byte_ids[start[byte]];
      *out = choose(entry == 0, byte_ids[*start], (entry - 1) & kNoId);
      out += choose<size_t>(entry == 0, static_cast<size_t>(at - start), 1);
      plain &= choose(entry == 0, if_missing, entry);
    }
    static_assert(kJoinsNext == kJoinsPrevious * 2);
    joins |= (std::exchange(before, entry) / 2) & entry;
  }
  may_merge = (joins & kJoinsPrevious) != 0 || !merger_.crossings.known();
  return plain != 0 ? out : nullptr;
}

u32* Bpe::write_symbols(Word word, u32* out, bool& may_merge) const {
  if (affixed_ && suffixed_.empty()) return nullptr;
  u32* const end =
      vocab().spelling.bytes ? write_bytes(word, out) : write_characters(word, out, may_merge);
  if (end == nullptr || !affixed_) return end;
  end[-1] = suffixed_[end[-1]];
  return end[-1] != kNoId ? end : nullptr;
}

u32 Bpe::find_affixed(std::string_view prefix, Word unit, std::string_view suffix) const {
  constexpr size_t kReadPastEnd = 16;
  std::string text(prefix);
  const size_t size = text.append(unit).append(suffix).size();
  text.append(kReadPastEnd, '\0');
  return index_.is_made() ? index_.find(vocab().tokens, {text.data(), size}) : kNoId;
}

u32 Bpe::whole_word(Word word) const {
  if (!options_.ignore_merges || !index_.is_made()) return kNoId;
  const size_t bit = filter_bit(word);
  return ((filter_[bit / 64] >> (bit % 64)) & 1) != 0 ? index_.find(vocab().tokens, word) : kNoId;
}

void Bpe::encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                      Found* found) const {
  scratch.bpe.symbols.clear();
  u32* const ends = scratch.bpe.word_ends.resize(words.size());
  scratch.bpe.unmerged.clear();
  for (size_t index = 0; index < words.size(); ++index) {
    const Word word = words[index];
    u32* const out = scratch.bpe.symbols.room(word.size());
    bool may_merge = true;
    const u32* const end =
        whole_word(word) == kNoId ? write_symbols(word, out, may_merge) : nullptr;
    if (end != nullptr && may_merge) {
      scratch.bpe.symbols.set_end(end);
    } else if (end != nullptr) {
      const auto count = static_cast<u32>(end - out);
      scratch.bpe.unmerged.push({index, {static_cast<u32>(ids.size()), count, true}});
      ids.append(out, count);
    }
    ends[index] = static_cast<u32>(scratch.bpe.symbols.size());
  }
  merger_.merge_many(scratch.bpe, ids, found);
  for (const auto& [index, result] : scratch.bpe.unmerged) found[index] = result;
}

bool Bpe::allows_extra_cuts() const {
  // If unknown characters are dropped, their neighbours can merge across any cut.
  const bool drops = unk() == kNoId && !plain_byte_fallback_;
  return !options_.ignore_merges && !affixed_ && !merges_fallbacks_ && !drops;
}

// Looks for two adjacent characters that no merge joins across.
size_t Bpe::settled_size(Word start, ModelScratch& /*scratch*/) const {
  if (!allows_extra_cuts() || vocab().spelling.bytes || !merger_.crossings.known()) return 0;
  // The first symbol of the character at `end`, or kNoId if that is not known.
  u32 following = kNoId;
  for (size_t end = start.size(), tries = 0; end > 0 && tries < kSettlingTries; ++tries) {
    const size_t at = utf8::previous(bytes_of(start), end);
    u32 symbols[4];
    bool may_merge = true;
    const u32* const last = write_characters(start.substr(at, end - at), symbols, may_merge);
    if (last != nullptr && following != kNoId && !merger_.crossings.may_join(last[-1], following))
      return end;
    following = last != nullptr ? symbols[0] : kNoId;
    end = at;
  }
  return 0;
}

// Collects symbols and their widths. Text that has no token becomes byte tokens or the unknown
// token, or is dropped, as in `tokenizers`. A width is in bytes of the text as the vocabulary
// writes it (see `Spelling`), and dropped text adds no width.
class Bpe::Symbols {
 public:
  Symbols(const Bpe& model, Buffer<u32>& ids, Buffer<u32>& widths)
      : model_(model), ids_(ids), widths_(widths) {}

  void add(u32 id, size_t width) {
    finish();
    push(id, width);
  }

  void add_unknown(std::string_view spelled, size_t width, bool was_forbidden) {
    const auto byte_id = [&](char byte) { return model_.vocab().byte_ids[static_cast<u8>(byte)]; };
    if (model_.options_.byte_fallback &&
        std::ranges::none_of(spelled, [&](char byte) { return byte_id(byte) == kNoId; })) {
      // With a merge list, a pending unknown token comes after these bytes, as in `tokenizers`.
      if (model_.implied_merges_) finish();
      for (const char byte : spelled) push(byte_id(byte), 1);
    } else if (model_.unk() != kNoId || model_.options_.unk_missing || was_forbidden) {
      unk_ = model_.needed_unk();
      if (!model_.options_.fuse_unk) finish();
      unknown_width_ += width;
    }
  }

  void finish() {
    if (unknown_width_ > 0) push(unk_, std::exchange(unknown_width_, 0));
  }

 private:
  void push(u32 id, size_t width) {
    ids_.push(id);
    widths_.push(static_cast<u32>(width));
  }

  const Bpe& model_;
  Buffer<u32>& ids_;
  Buffer<u32>& widths_;
  u32 unk_ = kNoId;
  size_t unknown_width_ = 0;
};

namespace {

// Converts token widths, which count bytes of the text as the vocabulary writes it, to byte ranges
// of the word.
void widths_to_spans(Word word, const Spelling& spelling, const Buffer<u32>& widths,
                     Buffer<Span>& spans) {
  std::string marker;
  spelling.respell(" ", marker);
  const auto width_of = [&](size_t at) -> size_t {
    const u8 byte = bytes_of(word)[at];
    if (spelling.bytes) return kByteAlphabet.character(byte) < 0x80 ? 1 : 2;
    return byte == ' ' ? marker.size() : 1;
  };
  u32 byte = 0;
  size_t byte_end = width_of(0);
  const auto byte_at = [&](size_t spelled) {
    while (byte_end <= spelled && byte + 1 < word.size()) byte_end += width_of(++byte);
    return byte;
  };
  size_t position = 0;
  for (const u32 width : widths) {
    const u32 start = byte_at(position);
    position += width;
    spans.push({start, byte_at(position - 1) + 1});
  }
}

}  // namespace

bool Bpe::encode_exact(const ExactWord& job, ModelScratch& scratch) const {
  const u32 whole = whole_word(job.word);
  const bool cacheable = whole == kNoId || !vocab().is_special(whole);
  if (whole != kNoId && !forbidden(whole, job.allowed)) {
    job.emit(whole, 0, job.word.size());
    return cacheable;
  }
  const auto merging = [&](std::span<const u32> symbols, Buffer<u32>& ids) {
    merger_.merge_long(symbols, scratch.bpe, ids);
  };
  return encode_merging(job, scratch, merging) && cacheable;
}

bool Bpe::encode_merging(const ExactWord& job, ModelScratch& scratch,
                         const Merging& merging) const {
  const Spelling& spelling = vocab().spelling;
  bool cacheable = true;
  const auto refused = [&](u32 id) {
    cacheable &= id >= vocab().size() || !vocab().is_special(id);
    return id < vocab().size() && forbidden(id, job.allowed);
  };

  // With a merge list, text that has no token becomes bytes or the unknown token before merging.
  // With scores, that happens after merging.
  Buffer<u32>& symbols = scratch.bpe.symbols;
  Buffer<u32>& widths = scratch.bpe.symbol_widths;
  symbols.clear();
  widths.clear();
  Symbols first(*this, symbols, widths);
  std::string spelled;
  const u8* at = bytes_of(job.word);
  for (const u8 *start = at, *end = at + job.word.size(); at < end; start = at) {
    u32 id = symbol_of(next_unit(at));
    const size_t before = implied_merges_ ? spelled.size() : 0;
    spelled.resize(before);
    spelling.respell(view_of(start, static_cast<size_t>(at - start)), spelled);
    const size_t width = spelled.size() - before;
    if (affixed_) {
      const std::string_view prefix =
          start != bytes_of(job.word) ? std::string_view(options_.prefix) : "";
      const std::string_view suffix = at == end ? std::string_view(options_.suffix) : "";
      spelled.insert(0, prefix).append(suffix);
      id = find_affixed(prefix, view_of(start, static_cast<size_t>(at - start)), suffix);
    }
    const bool was_forbidden = refused(id);
    if (was_forbidden && implied_merges_ && !plain_byte_fallback_) needed_unk();
    if (implied_merges_ || (id != kNoId && !was_forbidden)) {
      first.add(was_forbidden ? kNoId : id, width);
    } else {
      first.add_unknown(spelled, width, was_forbidden);
    }
  }
  first.finish();

  Buffer<u32>& merged = scratch.bpe.merged_ids;
  merged.clear();
  merging({symbols.data(), symbols.size()}, merged);
  scratch.bpe.merged_starts.push(static_cast<u32>(symbols.size()));

  // Emit the merged tokens. One that is unused, or special and not allowed, is split back into its
  // two halves, recursively.
  Buffer<u32>& final_widths = scratch.bpe.final_widths;
  final_widths.clear();
  Symbols last(*this, job.ids, final_widths);
  struct Token {
    u32 id, start, end;
  };
  std::vector<Token> pending;
  size_t position = 0;
  for (size_t index = 0; index < merged.size(); ++index) {
    pending.push_back(
        {merged[index], scratch.bpe.merged_starts[index], scratch.bpe.merged_starts[index + 1]});
    while (!pending.empty()) {
      const auto [id, start, end] = pending.back();
      pending.pop_back();
      const bool usable = id < vocab().size() && vocab().kinds[id] != Kind::kUnused;
      if (end - start > 1 && (!usable || refused(id))) {
        const auto halves = merger_.halves({&symbols[start], end - start}, scratch.bpe);
        pending.push_back({halves.right, start + halves.middle, end});
        pending.push_back({halves.left, start, start + halves.middle});
        continue;
      }
      size_t width = 0;
      for (u32 symbol = start; symbol < end; ++symbol) width += widths[symbol];
      if (usable || !implied_merges_) {
        last.add(id, width);
      } else {
        last.add_unknown(std::string_view(spelled).substr(position, width), width, false);
      }
      position += width;
    }
  }
  last.finish();
  if (job.spans != nullptr) widths_to_spans(job.word, spelling, final_widths, *job.spans);
  return cacheable;
}

}  // namespace piecemill
