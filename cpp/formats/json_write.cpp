#include "formats/json_write.hpp"

#include "base/tokens.hpp"

namespace piecemill {
namespace {

u8* write(std::string_view text, u8* out) { return std::copy_n(bytes_of(text), text.size(), out); }

// Escapes the same characters as msgspec, and in the same way. A byte becomes at most six.
u8* write_escaped(std::string_view text, u8* out) {
  constexpr std::string_view kNamed = "\"\\\b\f\n\r\t";
  constexpr std::string_view kNames = "\"\\bfnrt";
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const char character : text) {
    const auto byte = static_cast<u8>(character);
    if (byte >= ' ' && byte != '"' && byte != '\\') {
      *out++ = byte;
    } else if (const size_t index = kNamed.find(character); index < kNamed.size()) {
      out = write(kNames.substr(index, 1), write("\\", out));
    } else {
      out = write(kDigits.substr(byte / 16, 1), write("\\u00", out));
      out = write(kDigits.substr(byte % 16, 1), out);
    }
  }
  return out;
}

}  // namespace

std::optional<Buffer<u8>> write_scored(const Strings& tokens, std::string_view kinds,
                                       std::string_view score_text) {
  if (kinds.find(static_cast<char>(Kind::kAbsent)) != std::string_view::npos) return {};
  Buffer<u8> json;
  json.room(tokens.all().size() + score_text.size() + (tokens.size() * 6));
  json.push('[');
  for (size_t id = 0; id < tokens.size(); ++id) {
    const std::string_view score = score_text.substr(0, score_text.find(','));
    if (score.empty()) return {};
    score_text.remove_prefix(std::min(score.size() + 1, score_text.size()));
    u8* out = json.room((tokens[id].size() * 6) + score.size() + 8);
    out = write_escaped(tokens[id], write(id > 0 ? ",[\"" : "[\"", out));
    json.set_end(write("]", write(score, write("\",", out))));
  }
  json.push(']');
  return json;
}

}  // namespace piecemill
