#include "stages/decode/decoder.hpp"

#include <array>
#include <charconv>
#include <stdexcept>

#include "simd/checks.hpp"

namespace piecemill {
namespace {

using Action = TokenEdit::Action;

// A limit is needed because each Replace in a sequence can double a token's length.
constexpr size_t kLongestReadyToken = 65536;

void check_growth(size_t size, size_t most) {
  if (size > most) {
    throw std::length_error("the decoders grow a text past " + std::to_string(most) + " bytes");
  }
}

// An empty `old` matches before each character and at the end.
void replace_all(std::string& text, std::string_view old, std::string_view with, size_t most) {
  size_t at = text.find(old);
  if (at == std::string::npos) return;
  std::string result;
  size_t done = 0;
  for (; at != std::string::npos; at = text.find(old, done + size_t{old.empty()})) {
    while (old.empty() && utf8::is_continuation(static_cast<u8>(text[at]))) ++at;
    check_growth(result.append(text, done, at - done).append(with).size(), most);
    done = at + old.size();
  }
  text = result.append(text, done);
}

// How many bytes at the start of the text are whole characters.
size_t valid_prefix(std::string_view text) {
  size_t at = 0;
  while (const size_t length = utf8::valid_length(bytes_of(text) + at, text.size() - at)) {
    at += length;
  }
  return at;
}

// The pattern is matched separately in each stretch of valid UTF-8. Invalid bytes are copied.
void replace_matches(std::string& text, const TokenEdit& edit, size_t most) {
  StageScratch scratch;
  TextBuffer stretch;
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t size = valid_prefix(rest);
    size_t done = 0;
    if (size > 0) {
      stretch.bytes.clear();
      stretch.bytes.append(bytes_of(rest), size);
      edit.finder->find_all(stretch.text(), scratch);
      for (const auto [start, end] : scratch.matches) {
        check_growth(result.append(rest, done, start - done).append(edit.other).size(), most);
        done = end;
      }
    }
    result.append(rest, done, size + 1 - done);
    rest.remove_prefix(std::min(size + 1, rest.size()));
  }
  text = result;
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

// Applies the edits to `text`, and returns whether it was a byte-fallback token.
bool apply(const std::vector<TokenEdit>& edits, u8 flags, std::string& text, size_t most) {
  if ((flags & Decoder::kVerbatim) != 0) return false;
  for (const TokenEdit& edit : edits) {
    switch (edit.action) {
      case Action::kReplace:
        replace_all(text, edit.text, edit.other, most);
        break;
      case Action::kReplaceMatches:
        replace_matches(text, edit, most);
        break;
      case Action::kDropPrefix:
        text.starts_with(edit.text) ? text.erase(0, edit.text.size()) : text.insert(0, edit.other);
        break;
      case Action::kPrepend:
        text.insert(0, edit.text);
        break;
      case Action::kStrip: {
        const std::string_view kept = stripped(text, edit);
        text.resize(static_cast<size_t>(kept.data() - text.data()) + kept.size());
        text.erase(0, text.size() - kept.size());
        break;
      }
      case Action::kDecodeByteLevel:
        if (std::string bytes; (flags & Decoder::kPlainText) == 0 && utf8::valid(text) &&
                               kByteAlphabet.unspell(text, bytes)) {
          text = bytes;
        }
        break;
      case Action::kByte:
        if (to_byte(text)) return true;
        break;
    }
  }
  return false;
}

// Computes `Decoder::strips_`. These edits run before invalid UTF-8 is repaired, which gives the
// same result as running them afterwards, unless the stripped character is U+FFFD itself.
std::optional<std::vector<TokenEdit>> later_strips(std::span<const DecodePass> passes) {
  std::vector<TokenEdit> strips;
  for (const DecodePass& pass : passes.subspan(1)) {
    if (!passes[0].fuses || pass.drops_repeats) return std::nullopt;
    for (const TokenEdit& edit : pass.only) {
      if (edit.action != Action::kStrip || edit.text == kReplacementCharacter) return std::nullopt;
      strips.push_back(edit);
    }
  }
  return strips;
}

// Whether decoding always gives valid UTF-8. Runs of byte-fallback tokens are repaired, so if every
// token is valid, only the ByteLevel decoder can produce an incomplete character.
bool keeps_utf8(const StringTable& tokens, std::span<const DecodePass> passes) {
  for (const DecodePass& pass : passes) {
    for (const auto* edits : {&pass.middle, &pass.first, &pass.last, &pass.only}) {
      if (std::ranges::count(*edits, Action::kDecodeByteLevel, &TokenEdit::action) > 0)
        return false;
    }
  }
  return are_texts(tokens.all(), std::as_bytes(tokens.bounds()));
}

}  // namespace

bool is_incomplete_character(const u8* bytes, size_t size) {
  // Which second bytes are valid depends on the first.
  if (size == 1) return bytes[0] >= 0xC2 && bytes[0] <= 0xF4;
  const u8 completed[4] = {bytes[0], bytes[1], size > 2 ? bytes[2] : u8{0x80}, 0x80};
  return utf8::valid_length(completed, 4) > size;
}

std::string repaired_run(std::string_view run, bool spoiled) {
  std::string text;
  while (!run.empty()) {
    const size_t good = spoiled ? 0 : valid_prefix(run);
    text.append(good > 0 ? run.substr(0, good) : kReplacementCharacter);
    run.remove_prefix(std::max<size_t>(good, 1));
  }
  return text;
}

void repair_text(std::string& text) {
  if (utf8::valid(text)) return;
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    size_t size = valid_prefix(rest);
    result.append(size > 0 ? rest.substr(0, size) : kReplacementCharacter);
    for (size_t start = std::min<size_t>(rest.size(), 3); size == 0; --start) {
      if (start == 1 || is_incomplete_character(bytes_of(rest), start)) size = start;
    }
    rest.remove_prefix(size);
  }
  text = result;
}

Decoder::Decoder(const Strings& vocab, std::span<const Kind> kinds, const Additions& additions,
                 Rules rules)
    : rules_(std::move(rules)) {
  list_tokens(vocab, kinds, additions);
  read_rules();
  make_entries();
  gives_utf8_ = rules_.denormalization.empty() && keeps_utf8(tokens_, rules_.passes);
}

void Decoder::list_tokens(const Strings& vocab, std::span<const Kind> kinds,
                          const Additions& additions) {
  if (kinds.size() != vocab.size()) throw std::invalid_argument("each id needs a kind");
  Strings tokens;
  std::vector<u8> flags;
  auto next = additions.texts.begin();
  for (u32 id = 0; id < vocab.size() || next != additions.texts.end(); ++id) {
    const bool given = next != additions.texts.end() && next->first == id;
    const bool in_vocab = id < vocab.size() && kinds[id] != Kind::kAbsent;
    const std::string_view own = in_vocab ? vocab[id] : "";
    tokens.push(given ? (next++)->second : own);
    flags.push_back(given || in_vocab ? kKnown : 0);
  }
  for (const u32 id : additions.skipped) flags.at(id) |= kSkipped;
  for (const u32 id : additions.plain_text) flags.at(id) |= kPlainText;
  for (const u32 id : additions.verbatim) flags.at(id) = kKnown | kVerbatim;
  tokens_ = StringTable(std::move(tokens));
  flags_ = Table(std::move(flags));
}

void Decoder::read_rules() {
  count_ = flags_.size();
  has_ready_tokens_ = rules_.passes.at(0).fuses || rules_.passes.size() == 1;
  strips_ = later_strips(rules_.passes);
  const DecodePass& pass = rules_.passes[0];
  for (const bool first : {false, true}) {
    for (const bool last : {false, true})
      is_edited_[size_t{first}][size_t{last}] = pass.edits(first, last) != pass.middle;
  }
}

void Decoder::make_entries() {
  const DecodePass& pass = rules_.passes[0];
  entries_ = Table<Entry>(count_ + 1, Use::kDense);
  Strings long_texts;
  std::string text;
  for (size_t id = 0; id <= count_; ++id) {
    Entry& entry = entries_[id];
    const u8 own = id < count_ ? flags_[id] : 0;
    if ((own & kSkipped) != 0) entry.tag = Entry::kIsSkipped;
    if ((own & kKnown) == 0) entry.tag = Entry::kIsUnknown;
    if ((own & kKnown) == 0 || !has_ready_tokens_) continue;
    text = tokens_[id];
    const bool is_byte = apply(pass.middle, own, text, kLongestReadyToken);
    // An ASCII byte, such as a line break, is a whole character whatever its neighbours are. So it
    // can be an ordinary token, unless an invalid neighbour would turn it into U+FFFD.
    if (is_byte && (bytes_of(text)[0] >= 0x80 || rules_.spoils_byte_runs))
      entry.tag |= Entry::kIsByte;
    if (text.size() <= sizeof entry.bytes) {
      std::ranges::copy(text, entry.bytes);
      entry.tag |= static_cast<u8>(text.size());
    } else {
      const auto index = static_cast<u32>(long_texts.size());
      std::memcpy(entry.bytes, &index, sizeof index);
      entry.tag |= Entry::kElsewhere;
      long_texts.push(text);
    }
  }
  long_texts_ = StringTable(std::move(long_texts));
}

Decoder::Piece Decoder::piece(i64 id, bool is_first, bool is_last, std::string& edited) const {
  if (!is_edited_[size_t{is_first}][size_t{is_last}]) return ready(id);
  return edit(id, is_first, is_last, edited);
}

Decoder::Piece Decoder::edit(i64 id, bool is_first, bool is_last, std::string& edited) const {
  const auto index = static_cast<size_t>(id);
  edited = tokens_[index];
  const auto& edits = rules_.passes[0].edits(is_first, is_last);
  const bool is_byte = apply(edits, flags_[index], edited, kLongestReadyToken);
  return {edited, is_byte};
}

// The hot loop: copies 16-byte entries until it meets a byte-fallback token, a long token or an
// unknown id. Returns the number of ids that it consumed.
size_t Decoder::copy_ordinary(std::span<const i64> ids, Options options, Buffer<u8>& out) const {
  // How many bytes each tag adds to the output, with special tokens kept and with them skipped. A
  // branch on skipping would be mispredicted, because [UNK] is special and can occur anywhere.
  constexpr u8 kStop = 0xFF;
  static constexpr auto kSizes = [] {
    std::array<std::array<u8, 256>, 2> sizes{};
    for (size_t tag = 0; tag < 256; ++tag) {
      const bool stops = (tag & (Entry::kIsByte | Entry::kIsUnknown | Entry::kElsewhere)) != 0;
      sizes[0][tag] = stops ? kStop : static_cast<u8>(tag & Entry::kSize);
      sizes[1][tag] = (tag & Entry::kIsSkipped) != 0 && !stops ? u8{0} : sizes[0][tag];
    }
    return sizes;
  }();
  const u8* const sizes = kSizes[size_t{options.skip_special}].data();
  const Entry* const entries = entries_.data();
  const u64 count = count_;
  u8* to = out.room(ids.size() * sizeof(Entry));
  size_t at = 0;
  for (; at < ids.size() && static_cast<u64>(ids[at]) < count; ++at) {
    const Entry& entry = entries[ids[at]];
    const size_t size = sizes[entry.tag];
    if (size == kStop) break;
    std::memcpy(to, &entry, sizeof entry);
    to += size;
  }
  out.set_end(to);
  return at;
}

// Runs the first pass by concatenating ready tokens.
void Decoder::join_ready(std::span<const i64> ids, Options options, Buffer<u8>& out) const {
  constexpr size_t kNoRun = ~size_t{0};
  // The output buffer is grown for this many ids at a time.
  constexpr size_t kIdsAtOnce = 4096;
  const DecodePass& pass = rules_.passes[0];
  size_t end = ids.size();
  while (end > 0 && is_dropped(ids[end - 1], options)) --end;
  size_t run = kNoRun;
  const auto end_run = [&] {
    const size_t start = std::exchange(run, kNoRun);
    if (start == kNoRun || options.keep_bad_bytes) return;
    const std::string_view bytes = view_of(out.data() + start, out.size() - start);
    if (utf8::valid(bytes)) return;
    const std::string text = repaired_run(bytes, rules_.spoils_byte_runs);
    out.resize(start);
    out.append(bytes_of(text), text.size());
  };
  bool first = true;
  i64 previous = -1;
  std::string edited;
  for (size_t at = 0; at < end;) {
    if (!first && run == kNoRun && !pass.drops_repeats) {
      at += copy_ordinary(ids.subspan(at, std::min(end - 1 - at, kIdsAtOnce)), options, out);
    }
    const i64 id = ids[at++];
    if (is_dropped(id, options)) {
      if (dropping_ends_run(id)) end_run();
      continue;
    }
    if (pass.drops_repeats && std::exchange(previous, id) == id) continue;
    const auto [text, is_byte] = piece(id, first, at == end, edited);
    if (!is_byte) end_run();
    if (is_byte && run == kNoRun) run = out.size();
    out.append(bytes_of(text), text.size());
    first = rules_.first_until_text && out.empty();
  }
  end_run();
}

std::vector<Decoder::Token> Decoder::run_pass(const DecodePass& pass,
                                              const std::vector<Token>& tokens,
                                              Options options) const {
  std::vector<Token> result;
  std::string run;
  const auto end_run = [&] {
    const std::string bytes = std::exchange(run, {});
    if (!options.keep_bad_bytes && rules_.spoils_byte_runs && !utf8::valid(bytes)) {
      result.insert(result.end(), bytes.size(), {std::string(kReplacementCharacter), 0});
    } else if (!bytes.empty()) {
      result.push_back({options.keep_bad_bytes ? bytes : repaired_run(bytes, false), 0});
    }
  };
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (pass.drops_repeats && at > 0 && tokens[at].text == tokens[at - 1].text) continue;
    Token token = tokens[at];
    const auto& edits = pass.edits(at == 0, at + 1 == tokens.size());
    if (apply(edits, token.flags, token.text, TextBuffer::kMostBytes)) {
      run += token.text;
      continue;
    }
    end_run();
    if (!pass.drops_repeats || !token.text.empty()) result.push_back(std::move(token));
  }
  end_run();
  if (!pass.fuses) return result;
  std::string fused;
  for (const Token& token : result) fused += token.text;
  return {{std::move(fused), 0}};
}

std::string_view Decoder::decode(std::span<const i64> ids, Options options, Buffer<u8>& out) const {
  const std::string_view joined = run_passes(ids, options, out);
  return rules_.denormalization.empty() ? joined : denormalized(joined, options, out);
}

std::string_view Decoder::denormalized(std::string_view joined, Options options,
                                       Buffer<u8>& out) const {
  std::string text(joined);
  if (!options.keep_bad_bytes) repair_text(text);
  out.clear();
  rules_.denormalization.rewrite(text, out);
  return view_of(out.data(), out.size());
}

std::string_view Decoder::run_passes(std::span<const i64> ids, Options options,
                                     Buffer<u8>& out) const {
  out.clear();
  out.room(0);
  std::vector<Token> tokens;
  if (has_ready_tokens_) {
    join_ready(ids, options, out);
    std::string_view text = view_of(out.data(), out.size());
    if (strips_) {
      for (const TokenEdit& strip : *strips_) text = stripped(text, strip);
      return text;
    }
    tokens.push_back({std::string(text), 0});
  } else {
    for (const i64 id : ids) {
      const auto index = static_cast<size_t>(id);
      if (!is_dropped(id, options)) tokens.push_back({std::string(tokens_[index]), flags_[index]});
    }
  }
  return run_passes_from(size_t{has_ready_tokens_}, std::move(tokens), options, out);
}

std::string_view Decoder::run_passes_from(size_t first_pass, std::vector<Token> tokens,
                                          Options options, Buffer<u8>& out) const {
  for (const DecodePass& pass : std::span(rules_.passes).subspan(first_pass)) {
    // Only a fused token can contain invalid UTF-8.
    if (tokens.size() == 1 && !options.keep_bad_bytes) repair_text(tokens[0].text);
    tokens = run_pass(pass, tokens, options);
  }
  out.clear();
  for (const Token& token : tokens) out.append(bytes_of(token.text), token.text.size());
  return view_of(out.data(), out.size());
}

// Decodes the token between two dummy tokens, and then removes their text again.
std::string Decoder::token_bytes(u32 id) const {
  if (id >= count_ || (flags_[id] & kKnown) == 0) return {};
  constexpr Options kRaw{.skip_special = false, .skip_unknown = false, .keep_bad_bytes = true};
  Buffer<u8> room;
  const auto read = [&](std::vector<Token> tokens) {
    const std::string_view text = run_passes_from(0, std::move(tokens), kRaw, room);
    return std::string(rules_.denormalization.empty() ? text : denormalized(text, kRaw, room));
  };
  // No kind of decoder treats letters and digits specially. The two differ, as CTC drops repeats.
  const Token before{"Q7Z0J4X9", 0};
  const Token after{"K3V8W1Y6", 0};
  const std::string head = read({before});
  const std::string tail = read({before, after}).erase(0, head.size());
  const std::string text = read({before, {std::string(tokens_[id]), flags_[id]}, after});
  const size_t least = head.size() + tail.size();
  if (head.empty() || text.size() < least || !text.starts_with(head) || !text.ends_with(tail)) {
    throw std::invalid_argument("the token with the id " + std::to_string(id) +
                                " has no bytes of its own, because this tokenizer's decoder "
                                "rewrites it together with its neighbours");
  }
  return text.substr(head.size(), text.size() - least);
}

}  // namespace piecemill
