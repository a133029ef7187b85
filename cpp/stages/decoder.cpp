#include "stages/decoder.hpp"

#include <charconv>
#include <stdexcept>

namespace piecemill {
namespace {

using Edit = TokenEdit::Kind;

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  size_t at = text.find(old);
  if (at == std::string::npos) return;
  std::string result;
  size_t done = 0;
  for (; at != std::string::npos; at = text.find(old, done)) {
    result.append(text, done, at - done).append(with);
    done = at + old.size();
  }
  text = result.append(text, done);
  if (text.size() > 65536) throw std::length_error("the decoders grow a token past 65,536 bytes");
}

std::string_view stripped(std::string_view text, const TokenEdit& edit) {
  for (size_t left = edit.start; left > 0 && text.starts_with(edit.text); --left) {
    text.remove_prefix(edit.text.size());
  }
  for (size_t left = edit.stop; left > 0 && text.ends_with(edit.text); --left) {
    text.remove_suffix(edit.text.size());
  }
  return text;
}

bool to_byte(std::string& text) {
  if (text.size() != 6 || !text.starts_with("<0x") || text[5] != '>') return false;
  u8 byte = 0;
  if (std::from_chars(&text[text[3] == '+' ? 4 : 3], &text[5], byte, 16).ptr != &text[5])
    return false;
  text.assign(1, static_cast<char>(byte));
  return true;
}

}  // namespace

Decoder::Decoder(Strings tokens, std::string_view flags, Rules rules)
    : tokens_(std::move(tokens)),
      flags_(flags),
      rules_(std::move(rules)),
      entries_(flags.size(), Use::kDense) {
  if (flags_.size() != tokens_.size()) throw std::invalid_argument("each id needs flags");
  std::string text;
  for (size_t id = 0; id < tokens_.size(); ++id) {
    Entry& entry = entries_[id];
    const bool is_byte = edit(id, 0, text);
    if (!is_byte && text.size() <= sizeof entry.bytes && (flags_[id] & kKnown) != 0) {
      std::ranges::copy(text, entry.bytes);
      entry.size =
          static_cast<u8>(text.size()) | ((flags_[id] & kSpecial) != 0 ? Entry::kIsSpecial : 0);
    } else {
      const auto index = static_cast<u32>(long_texts_.size());
      std::memcpy(entry.bytes, &index, sizeof index);
      entry.size = Entry::kNotPlain | (is_byte ? Entry::kIsByte : 0);
      long_texts_.push(text);
    }
  }
}

bool Decoder::edit(size_t id, size_t place, std::string& text) const {
  text = tokens_[id];
  if ((flags_[id] & kVerbatim) != 0) return false;
  for (const TokenEdit& edit : rules_.edits[place]) {
    switch (edit.kind) {
      case Edit::kReplace:
        replace_all(text, edit.text, edit.other);
        break;
      case Edit::kDropPrefix:
        text.starts_with(edit.text) ? text.erase(0, edit.text.size()) : text.insert(0, edit.other);
        break;
      case Edit::kPrepend:
        text.insert(0, edit.text);
        break;
      case Edit::kStrip:
        text = std::string(stripped(text, edit));
        break;
      case Edit::kUnspell:
        if (std::string bytes; (flags_[id] & kAdded) == 0 && kByteAlphabet.unspell(text, bytes))
          text = bytes;
        break;
      case Edit::kByte:
        if (to_byte(text)) return true;
        break;
    }
  }
  return false;
}

bool Decoder::is_dropped(i64 id, Options options) const {
  const u8 flags =
      static_cast<u64>(id) < flags_.size() ? static_cast<u8>(flags_[static_cast<size_t>(id)]) : 0;
  if ((flags & kKnown) == 0 && !options.skip_unknown)
    throw Unknown{id};  // NOLINT(*-exception-baseclass)
  return (flags & kKnown) == 0 || (options.skip_special && (flags & kSpecial) != 0);
}

// Makes the run of byte tokens from `start` to the end into UTF-8.
void Decoder::repair(Buffer<u8>& out, size_t start) const {
  if (utf8::valid(view_of(out.data() + start, out.size() - start))) return;
  const std::string run(view_of(out.data() + start, out.size() - start));
  out.resize(start);
  for (size_t at = 0; at < run.size();) {
    const size_t length =
        rules_.spoils_byte_runs ? 0 : utf8::valid_length(bytes_of(run) + at, run.size() - at);
    length > 0 ? out.append(bytes_of(run) + at, length) : out.append(bytes_of("\xEF\xBF\xBD"), 3);
    at += std::max<size_t>(length, 1);
  }
}

void Decoder::decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const {
  constexpr size_t kNoRun = ~size_t{0};
  out.clear();
  out.room(0);
  size_t end = ids.size();
  while (end > 0 && is_dropped(ids[end - 1], options)) --end;
  size_t run = kNoRun;
  const auto end_run = [&] {
    if (run != kNoRun && !options.keep_bad_bytes) repair(out, run);
    run = kNoRun;
  };
  bool first = true;
  i64 previous = -1;
  std::string edited;
  for (size_t at = 0; at < end;) {
    if (!first && run == kNoRun && !rules_.drop_repeats) {
      const size_t stop = std::min(end - 1, at + 4096);
      const Entry* const entries = entries_.data();
      const size_t count = flags_.size();
      const u8 skipped = options.skip_special ? Entry::kIsSpecial : 0;
      u8* to = out.room((stop - at) * sizeof(Entry));
      for (; at < stop && static_cast<u64>(ids[at]) < count; ++at) {
        const Entry& entry = entries[ids[at]];
        const u8 size = entry.size;
        if (size >= Entry::kNotPlain) break;
        std::memcpy(to, &entry, sizeof entry);
        to += choose<size_t>((size & skipped) != 0, 0, size % sizeof entry);
      }
      out.set_end(to);
    }
    const i64 id = ids[at++];
    const auto index = static_cast<size_t>(id);
    if (is_dropped(id, options)) {
      if (rules_.skips_end_runs && index < flags_.size() && flags_[index] != 0) end_run();
      continue;
    }
    if (rules_.drop_repeats && std::exchange(previous, id) == id) continue;
    const Entry& entry = entries_[index];
    bool is_byte = entry.size == (Entry::kNotPlain | Entry::kIsByte);
    std::string_view text = entry.size < Entry::kNotPlain
                                ? view_of(entry.bytes, entry.size % sizeof entry)
                                : long_texts_[load<u32>(entry.bytes)];
    if (first || at == end) {
      is_byte = edit(index, size_t{first} + (at == end ? 2 : 0), edited);
      text = edited;
    }
    if (!is_byte) end_run();
    if (is_byte && run == kNoRun) run = out.size();
    out.append(bytes_of(text), text.size());
    first = rules_.first_until_text && out.empty();
  }
  end_run();
  for (const TokenEdit& edit : rules_.last_edits) {
    const std::string_view kept = stripped(view_of(out.data(), out.size()), edit);
    std::memmove(out.data(), kept.data(), kept.size());
    out.resize(kept.size());
  }
}

}  // namespace piecemill
