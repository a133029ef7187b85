// A minimal JSON reader for the scanners in this folder. A method returns false for invalid JSON,
// and also for rare forms that it does not handle. The caller then leaves the input to Python.
#pragma once

#include <array>
#include <charconv>
#include <string>

#include "base/buffer.hpp"
#include "base/utf8.hpp"

namespace piecemill {

class JsonCursor {
 public:
  explicit JsonCursor(std::string_view json) : at_(json.data()), end_(at_ + json.size()) {}

  // Skips whitespace, and then consumes `wanted` if it comes next.
  bool take(char wanted) {
    skip_space();
    const bool there = at_ < end_ && *at_ == wanted;
    at_ += int{there};
    return there;
  }

  bool at_end() {
    skip_space();
    return at_ == end_;
  }

  // Reads comma-separated items and the closing bracket, calling item() for each.
  template <class Item>
  bool items(char close, const Item& item) {
    if (take(close)) return true;
    do {
      if (!item()) return false;
    } while (take(','));
    return take(close);
  }

  // Reads a whole array or object, which must extend to the end of the input.
  template <class Item>
  bool whole_list(char open, char close, const Item& item) {
    return take(open) && items(close, item) && at_end();
  }

  // Reads a string and appends its unescaped content, without checking that it is UTF-8.
  bool string(Buffer<u8>& out) { return take('"') && rest_of_string(out); }

  // Skips any value. Like Python's `json`, it accepts NaN and Infinity as numbers.
  bool skip_value(Buffer<u8>& scratch, u32 depth = 64) {
    if (depth == 0) return false;
    scratch.clear();
    if (take('"')) return rest_of_string(scratch);
    const auto value = [&] { return skip_value(scratch, depth - 1); };
    if (take('[')) return items(']', value);
    if (take('{')) return items('}', [&] { return string(scratch) && take(':') && value(); });
    if (word("null") || word("true") || word("false") || word("NaN")) return true;
    word("-");
    if (word("Infinity")) return true;
    if (!(word("0") || skip_digits()) || (word(".") && !skip_digits())) return false;
    if (!word("e") && !word("E")) return true;
    if (!word("-")) word("+");
    return skip_digits();
  }

  // Reads an integer that has no sign and no leading zero.
  bool integer(u64& value) {
    skip_space();
    const auto [end, error] = std::from_chars(at_, end_, value);
    const bool good = error == std::errc() && (*at_ != '0' || end == at_ + 1);
    at_ = end;
    return good;
  }

  // Reads a float exactly as serde_json, and therefore `tokenizers`, does: all the digits as one
  // integer, and then one division. That can round differently from a correct parser. It stops
  // before an exponent, so the caller then fails. The number's text is appended to `written`.
  bool score(double& value, std::string& written) {
    constexpr double kPowers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const bool negative = take('-');
    const char* const start = at_ - int{negative};
    u64 digits = 0;
    if (at_ == end_ || *at_ < '0' || !integer(digits)) return false;
    size_t places = 0;
    if (at_ < end_ && *at_ == '.') {
      for (++at_; at_ < end_ && *at_ >= '0' && *at_ <= '9'; ++places) {
        if (digits >= 1'000'000'000'000'000'000) return false;
        digits = (digits * 10) + static_cast<u64>(*at_++ - '0');
      }
      if (places == 0 || places >= std::size(kPowers)) return false;
    }
    value = static_cast<double>(digits) / (negative ? -kPowers[places] : kPowers[places]);
    written.append(start, at_);
    return true;
  }

 private:
  void skip_space() {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
  }

  bool word(std::string_view wanted) {
    const bool there = std::string_view(at_, end_).starts_with(wanted);
    if (there) at_ += wanted.size();
    return there;
  }

  bool skip_digits() {
    const char* const start = at_;
    while (at_ < end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ > start;
  }

  // Finds the first of eight bytes that is a quote, a backslash or a control character. Returns the
  // index of its top bit, or 64 if there is none. Subtracting n from an ASCII byte sets its top bit
  // if the byte is below n, and the borrow can corrupt only later bytes.
  PIECEMILL_INLINE static int plain_bits(u64 bytes) {
    constexpr u64 kEach = 0x0101010101010101;
    // Flipping bit 1 turns the quote into 0x20 and keeps the controls below that, so one
    // subtraction finds both.
    const u64 low = (bytes ^ (kEach * 2)) - (kEach * 0x21);
    const u64 backslash = (bytes ^ (kEach * '\\')) - kEach;
    return std::countr_zero((low | backslash) & ~bytes & (kEach * 0x80));
  }

  // Works on local copies of the members. Otherwise the compiler would reload them after every byte
  // that is written, because a byte pointer may alias anything.
  bool rest_of_string(Buffer<u8>& out) {
    const char* from = at_;
    const char* const end = end_;
    // Unescaping never makes a string longer.
    u8* to = out.room(static_cast<size_t>(end - from));
    for (;;) {
      // Copy eight bytes at a time, and keep those before the first special one.
      while (end - from >= 8) {
        const u64 bytes = load<u64>(from);
        std::memcpy(to, &bytes, 8);
        if (const int bits = plain_bits(bytes); bits < 64) {
          from += bits / 8;
          to += bits / 8;
          break;
        }
        from += 8;
        to += 8;
      }
      if (from == end || static_cast<u8>(*from) < ' ') return false;
      if (*from == '"') break;
      if (*from != '\\') *to++ = static_cast<u8>(*from++);
      while (from < end && *from == '\\') {
        if (!escape(from, end, to)) return false;
      }
    }
    at_ = from + 1;
    out.set_end(to);
    return true;
  }

  // The value of the escape `\uXXXX` at `at`, or at least 0x10000 if there is no such escape.
  PIECEMILL_INLINE static u32 code_unit(const char* at, const char* end) {
    static constexpr auto kDigits = [] {
      std::array<u32, 256> digits{};
      digits.fill(utf8::kBasicPlane);
      for (u32 value = 0; value < 16; ++value) {
        digits[static_cast<u8>("0123456789abcdef"[value])] = value;
        digits[static_cast<u8>("0123456789ABCDEF"[value])] = value;
      }
      return digits;
    }();
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return utf8::kBasicPlane;
    const auto digit = [at](int index) { return kDigits[static_cast<u8>(at[index])]; };
    return (digit(2) << 12U) | (digit(3) << 8U) | (digit(4) << 4U) | digit(5);
  }

  PIECEMILL_INLINE static bool escape(const char*& from, const char* end, u8*& to) {
    static constexpr auto kMeanings = [] {
      std::array<char, 256> meanings{};
      for (size_t index = 0; index < 8; ++index) {
        meanings[static_cast<u8>("\"\\/bfnrt"[index])] = "\"\\/\b\f\n\r\t"[index];
      }
      return meanings;
    }();
    if (end - from < 2) return false;
    if (const char meaning = kMeanings[static_cast<u8>(from[1])]) {
      *to++ = static_cast<u8>(meaning);
      from += 2;
      return true;
    }
    u32 code = code_unit(from, end);
    if (code >= utf8::kBasicPlane) return false;
    from += 6;
    if (utf8::is_surrogate(code)) {
      const u32 low = code_unit(from, end) - 0xDC00;
      if (code >= 0xDC00 || low >= 0x400) return false;
      from += 6;
      code = utf8::kBasicPlane + ((code - 0xD800) << 10U) + low;
    }
    to = utf8::write(code, to);
    return true;
  }

  const char* at_;
  const char* end_;
};

}  // namespace piecemill
