// Properties of characters and of bytes. The Unicode data itself comes from Python.
#pragma once

#include <functional>
#include <span>
#include <stdexcept>

#include "base/buffer.hpp"
#include "base/utf8.hpp"

namespace piecemill {

// A table with one byte for each code point. The byte may be a class, flags or set membership.
class CharTable {
 public:
  struct Range {
    u32 first, last, value;
  };

  CharTable() = default;
  // Where ranges overlap, their values are ORed.
  explicit CharTable(std::span<const Range> ranges) {
    for (const Range& range : ranges) {
      if (range.last >= utf8::kCodePoints) throw std::invalid_argument("no such code point");
      u8* values = values_.data();
      const auto value = static_cast<u8>(range.value);
      for (size_t code = range.first, end = range.last + 1; code < end; ++code) {
        values[code] |= value;
      }
    }
  }

  u8 operator[](u32 code) const { return values_[code]; }
  bool has(u32 code) const { return values_[code] != 0; }
  const u8* data() const { return values_.data(); }
  void transfer(Archive& archive, const std::function<bool(u8)>& valid = nullptr);

 private:
  Table<u8> values_{utf8::kCodePoints, Use::kSparse};
};

// A set of byte values, laid out so that SIMD code can test membership with a byte shuffle.
struct ByteSet {
  // Indexed by the byte's top bit and then by its low four bits. The other three bits of the byte
  // select a bit of the entry.
  alignas(16) u8 rows[2][16] = {};

  static constexpr ByteSet of(std::string_view bytes) {
    ByteSet set;
    for (const char byte : bytes) set.add(static_cast<u8>(byte));
    return set;
  }
  constexpr void add(u8 byte) {
    rows[byte >> 7][byte & 15] |= static_cast<u8>(1 << ((byte >> 4) & 7));
  }
  bool has_any(u8 first, u8 last) const {
    for (u32 byte = first; byte <= last; ++byte) {
      if (has(static_cast<u8>(byte))) return true;
    }
    return false;
  }
  void add_all() { std::memset(rows, 0xFF, sizeof rows); }
  bool has(u8 byte) const { return ((rows[byte >> 7][byte & 15] >> ((byte >> 4) & 7)) & 1) != 0; }
};

// GPT-2's byte-level alphabet: the printable characters that stand for the 256 bytes in a
// vocabulary. For example, "Ġ" stands for a space.
class ByteAlphabet {
 public:
  constexpr ByteAlphabet() {
    u16 moved = 256;
    for (u16& byte : bytes_) byte = kNone;
    for (u16 byte = 0; byte < 256; ++byte) {
      const bool printable = byte > 0x20 && (byte < 0x7F || byte > 0xA0) && byte != 0xAD;
      characters_[byte] = printable ? byte : moved++;
      bytes_[characters_[byte]] = byte;
    }
  }

  u32 character(u8 byte) const { return characters_[byte]; }

  // Appends the bytes that a token's characters stand for. If any character is not in the alphabet,
  // appends nothing and returns false.
  bool unspell(std::string_view token, std::string& out) const {
    const size_t size = out.size();
    u32 seen = 0;
    utf8::for_each(token, [&](u32 code) {
      const u32 byte = code < kCharacters ? bytes_[code] : kNone;
      seen |= byte;
      out += static_cast<char>(byte);
    });
    if (seen >= kNone) out.resize(size);
    return seen < kNone;
  }

 private:
  static constexpr u32 kCharacters = 324;
  static constexpr u16 kNone = 256;
  u16 characters_[256] = {};
  u16 bytes_[kCharacters] = {};
};

inline constexpr ByteAlphabet kByteAlphabet;

}  // namespace piecemill
