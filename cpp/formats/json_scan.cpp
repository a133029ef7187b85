#include "formats/json_scan.hpp"

#include <charconv>

namespace piecemill {
namespace {

class Cursor {
 public:
  explicit Cursor(std::string_view json) : at_(json.data()), end_(at_ + json.size()) {}

  bool take(char wanted) {
    skip_space();
    const bool there = at_ < end_ && *at_ == wanted;
    at_ += int{there};
    return there;
  }

  // Reads `open item, item... close` to the end of the input.
  template <class Item>
  bool whole_list(char open, char close, const Item& item) {
    if (!take(open)) return false;
    if (!take(close)) {
      do {
        if (!item()) return false;
      } while (take(','));
      if (!take(close)) return false;
    }
    skip_space();
    return at_ == end_;
  }

  // Appends a string's content. It is not checked to be UTF-8.
  bool string(Buffer<u8>& out) {
    if (!take('"')) return false;
    for (;;) {
      u8* to = out.room(64);
      const char* const stop = at_ + std::min<std::ptrdiff_t>(64, end_ - at_);
      const char* from = at_;
      while (from < stop && *from != '"' && *from != '\\' && static_cast<u8>(*from) >= ' ') {
        *to++ = static_cast<u8>(*from++);
      }
      out.set_end(to);
      at_ = from;
      if (at_ == end_) return false;
      if (at_ == stop) continue;
      const char special = *at_++;
      if (special != '\\') return special == '"';
      if (!escape(out)) return false;
    }
  }

  // An integer with no sign and no leading zero.
  bool integer(u64& value) {
    skip_space();
    const auto [end, error] = std::from_chars(at_, end_, value);
    const bool good = error == std::errc() && (*at_ != '0' || end == at_ + 1);
    at_ = end;
    return good;
  }

  // As serde_json: all the digits as one integer, then one division or multiplication.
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

  bool hex(u32& code) {
    if (end_ - at_ < 4 || std::from_chars(at_, at_ + 4, code, 16).ptr != at_ + 4) return false;
    at_ += 4;
    return true;
  }

  bool escape(Buffer<u8>& out) {
    if (at_ == end_) return false;
    const char name = *at_++;
    u32 code = 0;
    if (const size_t index = std::string_view("\"\\/bfnrt").find(name); index < 8) {
      code = static_cast<u8>("\"\\/\b\f\n\r\t"[index]);
    } else if (name != 'u' || !hex(code)) {
      return false;
    } else if (utf8::is_surrogate(code)) {
      u32 low = 0;
      if (code >= 0xDC00 || end_ - at_ < 2 || *at_++ != '\\' || *at_++ != 'u' || !hex(low) ||
          low - 0xDC00 >= 0x400) {
        return false;
      }
      code = utf8::kBasicPlane + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    out.set_end(utf8::write(code, out.room(4)));
    return true;
  }

  const char* at_;
  const char* end_;
};

std::string_view view_of(const Buffer<u8>& text) {
  return piecemill::view_of(text.data(), text.size());
}

bool read_token(Cursor& cursor, Buffer<u8>& text, Strings& tokens) {
  text.clear();
  if (!cursor.string(text) || !utf8::valid(view_of(text)) || tokens.size() + 2 >= kNoId)
    return false;
  tokens.push(view_of(text));
  return tokens.all().size() < (size_t{1} << 31);
}

}  // namespace

std::optional<ScannedVocab> scan_scored(std::string_view json) {
  Cursor cursor(json);
  ScannedVocab vocab;
  vocab.score_text.reserve(json.size());
  Buffer<u8> text;
  const auto row = [&] {
    if (!vocab.scores.empty()) vocab.score_text += ',';
    return cursor.take('[') && read_token(cursor, text, vocab.tokens) && cursor.take(',') &&
           cursor.score(vocab.scores.emplace_back(), vocab.score_text) && cursor.take(']');
  };
  if (!cursor.whole_list('[', ']', row)) return std::nullopt;
  return vocab;
}

std::optional<ScannedVocab> scan_vocab(std::string_view json, size_t most_ids) {
  Cursor cursor(json);
  Strings listed;
  Buffer<u8> text;
  std::vector<u32> by_id;
  const auto entry = [&] {
    u64 id = 0;
    if (!read_token(cursor, text, listed) || !cursor.take(':') || !cursor.integer(id) ||
        id >= most_ids) {
      return false;
    }
    if (id >= by_id.size()) by_id.resize(id + 1, kNoId);
    return std::exchange(by_id[id], static_cast<u32>(listed.size() - 1)) == kNoId;
  };
  if (!cursor.whole_list('{', '}', entry)) return std::nullopt;
  StringIndex index(listed.size());
  for (u32 at = 0; at < listed.size(); ++at) {
    if (index.insert(listed, at) != kNoId) return std::nullopt;
  }
  ScannedVocab vocab;
  for (const u32 at : by_id) {
    vocab.tokens.push(at == kNoId ? "" : listed[at]);
    vocab.kinds += static_cast<char>(at == kNoId ? Kind::kAbsent : Kind::kNormal);
  }
  return vocab;
}

std::optional<std::vector<u32>> scan_merges(std::string_view json, const Strings& tokens,
                                            std::string_view prefix) {
  StringIndex index(tokens.size());
  for (u32 id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].empty()) index.insert(tokens, id);
  }
  Cursor cursor(json);
  Buffer<u8> text;
  std::vector<u32> rows;
  u32 merged = 0;
  const auto merge = [&] {
    text.clear();
    const bool is_pair = cursor.take('[');
    if (!cursor.string(text)) return false;
    const size_t left = is_pair ? text.size() : view_of(text).find(' ');
    if (is_pair && !(cursor.take(',') && cursor.string(text) && cursor.take(']'))) return false;
    if (!is_pair && (view_of(text).rfind(' ') != left || view_of(text).starts_with("#version")))
      return false;
    const size_t right = left + size_t{!is_pair};
    if (left > text.size() || !view_of(text).substr(right).starts_with(prefix)) return false;
    rows.push_back(index.find(tokens, view_of(text).substr(0, left)));
    rows.push_back(index.find(tokens, view_of(text).substr(right)));
    text.set_end(std::copy(text.data() + right + prefix.size(), text.end(), text.data() + left));
    // Merges mostly come in the order of their results.
    if (merged + 1 < tokens.size() && tokens[merged + 1] == view_of(text)) {
      ++merged;
    } else if (merged >= tokens.size() || tokens[merged] != view_of(text)) {
      merged = index.find(tokens, view_of(text));
    }
    rows.push_back(merged);
    return true;
  };
  if (!cursor.whole_list('[', ']', merge) || std::ranges::find(rows, kNoId) != rows.end())
    return std::nullopt;
  return rows;
}

}  // namespace piecemill
