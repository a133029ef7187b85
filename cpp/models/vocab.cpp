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

// The reverse of `respell`. A token that contains a real space is left empty: it can never match,
// because every space in a word stands for the space marker.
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

Vocab::Vocab(Strings spelled, std::string_view kind_bytes, const std::vector<u32>& special_ids,
             Spelling how)
    : kinds(std::vector<Kind>(kind_bytes.size())),
      special(std::vector<u8>(kind_bytes.size())),
      spelling(how) {
  if (kind_bytes.size() != spelled.size()) throw std::invalid_argument("each id needs a kind");
  std::ranges::transform(kind_bytes, kinds.begin(), [](char kind) { return Kind(kind & 3); });
  for (const u32 id : special_ids) {
    if (id < kinds.size()) special[id] = 1;
  }
  byte_ids.fill(kNoId);
  for (u32 id = 0; id < spelled.size(); ++id) {
    if (const int byte = named_byte(spelled[id]); byte >= 0) byte_ids[byte] = id;
  }
  if (!how.bytes && how.space_marker == 0) {
    tokens = StringTable(std::move(spelled));
    return;
  }
  Strings unspelled;
  std::string text;
  for (size_t id = 0; id < spelled.size(); ++id) {
    text.clear();
    unspell(spelled[id], how, text);
    unspelled.push(text);
  }
  tokens = StringTable(std::move(unspelled));
}

bool Vocab::has_all_bytes() const { return std::ranges::find(byte_ids, kNoId) == byte_ids.end(); }

// A space starts a new word unless some token has a space after the same preceding byte. An ASCII
// character that is in no longer token, as is common for a newline, is a "barrier": it is always a
// word by itself.
SpaceRules Vocab::unspanned_cuts(u32 unk, bool never_unknown) const {
  SpaceRules rules;
  rules.mode = SpaceRules::kUnspanned;
  // `joined` has the bytes that occur in multi-byte tokens. `known` has the bytes that are ordinary
  // tokens by themselves.
  ByteSet joined;
  ByteSet known;
  for (size_t id = 0; id < size(); ++id) {
    if (!matches_text(id) && kinds[id] != Kind::kUnused) continue;
    const u8* text = bytes_of(tokens[id]);
    const size_t length = tokens[id].size();
    for (size_t at = 0; at < length; ++at) {
      if (length > 1) {
        joined.add(text[at]);
      } else if (matches_text(id) && !is_special(id) && id != unk) {
        known.add(text[at]);
      }
      if (at > 0 && text[at] == ' ') rules.before_space.add(text[at - 1]);
    }
  }
  // An unknown character would fuse with unknown neighbours, so it cannot be a barrier.
  for (u8 byte = 0; byte < 0x80; ++byte) {
    if (!joined.has(byte) && (never_unknown || known.has(byte))) rules.barriers.add(byte);
  }
  return rules;
}

// Rule 0 cuts before a sign, as in "word|,", and rule 1 cuts after one, as in "(|word". A "sign" is
// a printable ASCII character other than a letter, which no token has on that side of an ASCII
// letter. The byte on the other side of the cut must be an ASCII letter, or a byte from 0x80 up
// that no token has next to any sign.
void Vocab::add_part_cuts(SpaceRules& rules, u32 unk,
                          const std::function<bool(size_t id)>& ignored) const {
  // For each pair of bytes, whether some token has them next to each other.
  std::vector<u8> adjacent(size_t{1} << 16);
  ByteSet known;
  for (size_t id = 0; id < size(); ++id) {
    if ((!matches_text(id) && kinds[id] != Kind::kUnused) || ignored(id)) continue;
    const u8* const text = bytes_of(tokens[id]);
    if (tokens[id].size() == 1 && matches_text(id) && !is_special(id)) known.add(text[0]);
    for (size_t at = 1; at < tokens[id].size(); ++at)
      adjacent[(text[at - 1] * 256U) + text[at]] = 1;
  }
  const std::string_view unknown =
      unk != kNoId && matches_text(unk) && !ignored(unk) ? tokens[unk] : "";
  const auto is_letter = [](u32 byte) { return (byte | 0x20) - 'a' < 26; };
  for (size_t sign_first = 0; sign_first < 2; ++sign_first) {
    const auto together = [&](u32 sign, u32 other) {
      return adjacent[sign_first != 0 ? (sign * 256) + other : (other * 256) + sign] != 0;
    };
    // Leave out a sign that has no id or occurs in the unknown token's text, because it could fuse
    // with an unknown neighbour.
    std::vector<u8> signs;
    for (u8 sign = '!'; sign <= '~'; ++sign) {
      bool apart = known.has(sign) && !is_letter(sign) &&
                   unknown.find(static_cast<char>(sign)) == std::string_view::npos;
      for (u32 letter = 'A'; letter <= 'z'; ++letter)
        apart &= !is_letter(letter) || !together(sign, letter);
      if (apart) signs.push_back(sign);
    }
    for (const u8 sign : signs)
      (sign_first != 0 ? rules.part_ends : rules.part_starts)[sign_first].add(sign);
    for (u32 other = 'A'; other < 256; ++other) {
      if ((other < 0x80 && !is_letter(other)) ||
          std::ranges::any_of(signs, [&](u8 sign) { return together(sign, other); })) {
        continue;
      }
      (sign_first != 0 ? rules.part_starts : rules.part_ends)[sign_first].add(
          static_cast<u8>(other));
    }
  }
  rules.in_parts = true;
}

}  // namespace piecemill
