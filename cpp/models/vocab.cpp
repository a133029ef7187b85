#include "models/vocab.hpp"

#include <stdexcept>

namespace piecemill {
namespace {

// The byte that a token such as <0x0A> names, or -1.
int named_byte(std::string_view token) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return -1;
  const size_t high = kDigits.find(token[3]);
  const size_t low = kDigits.find(token[4]);
  return high < 16 && low < 16 ? static_cast<int>((high * 16) + low) : -1;
}

void unspell(std::string_view token, const Spelling& spelling, std::string& out) {
  if (spelling.bytes) {
    kByteAlphabet.unspell(token, out);
  } else if (token.find(' ') == std::string_view::npos) {
    out.resize(token.size());
    u8* const start = reinterpret_cast<u8*>(out.data());
    u8* end = start;
    utf8::for_each(token, [&](u32 code) {
      end = utf8::write(code == spelling.space_marker ? ' ' : code, end);
    });
    out.resize(static_cast<size_t>(end - start));
  }
}

}  // namespace

Strings::Strings(std::string_view blob, std::vector<u32> bounds) : bounds_(std::move(bounds)) {
  const auto cuts_character = [&](u32 bound) {
    return bound < blob.size() && utf8::is_continuation(bytes_of(blob)[bound]);
  };
  if (bounds_.empty() || bounds_.size() > kNoId || bounds_.back() != blob.size() ||
      !std::ranges::is_sorted(bounds_) || std::ranges::any_of(bounds_, cuts_character) ||
      !utf8::valid(blob)) {
    throw std::invalid_argument("the vocabulary is not a list of UTF-8 tokens");
  }
  blob_.append(bytes_of(blob), blob.size());
}

void Spelling::respell(std::string_view word, std::string& out) const {
  for (const char byte : word) {
    if (bytes) {
      utf8::append(kByteAlphabet.character(static_cast<u8>(byte)), out);
    } else if (byte == ' ' && space_marker != 0) {
      utf8::append(space_marker, out);
    } else {
      out += byte;
    }
  }
}

Vocab::Vocab(Strings spelled, std::string_view kind_bytes, const std::vector<u32>& special,
             Spelling how)
    : kinds(kind_bytes.size()), is_special(kind_bytes.size()), spelling(how) {
  if (kind_bytes.size() != spelled.size()) throw std::invalid_argument("each id needs a kind");
  std::ranges::transform(kind_bytes, kinds.begin(), [](char kind) { return Kind(kind & 3); });
  for (const u32 id : special) {
    if (id < kinds.size()) is_special[id] = true;
  }
  byte_ids.fill(kNoId);
  for (u32 id = 0; id < spelled.size(); ++id) {
    if (const int byte = named_byte(spelled[id]); byte >= 0) byte_ids[byte] = id;
  }
  if (!how.bytes && how.space_marker == 0) {
    tokens = std::move(spelled);
    return;
  }
  std::string text;
  for (size_t id = 0; id < spelled.size(); ++id) {
    text.clear();
    unspell(spelled[id], how, text);
    tokens.push(text);
  }
}

bool Vocab::has_all_bytes() const { return std::ranges::find(byte_ids, kNoId) == byte_ids.end(); }

SpaceRules Vocab::unspanned_cuts(bool never_unknown) const {
  SpaceRules rules{SpaceRules::kUnspanned, {}, {}};
  ByteSet joined;
  ByteSet known;
  for (size_t id = 0; id < size(); ++id) {
    if (!matches_text(id) && kinds[id] != Kind::kUnused) continue;
    const u8* text = bytes_of(tokens[id]);
    const size_t length = tokens[id].size();
    for (size_t at = 0; at < length; ++at) {
      if (length > 1) {
        joined.add(text[at]);
      } else if (matches_text(id) && !is_special[id]) {
        known.add(text[at]);
      }
      if (at > 0 && text[at] == ' ') rules.before_space.add(text[at - 1]);
    }
  }
  // An unknown character would fuse with its neighbours, so it is no barrier.

  for (u8 byte = 0; byte < 0x80; ++byte) {
    if (!joined.has(byte) && (never_unknown || known.has(byte))) rules.barriers.add(byte);
  }
  return rules;
}

}  // namespace piecemill
