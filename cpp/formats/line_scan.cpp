#include "formats/line_scan.hpp"

#include "formats/json_cursor.hpp"
#include "simd/kernels.hpp"

namespace piecemill {
namespace {

// The SIMD kernel reads past the end of its input, so the last bytes are checked by scalar code.
bool is_utf8(std::string_view block) {
  size_t cut = block.size() - std::min(block.size(), kSlack);
  while (cut > 0 && utf8::is_continuation(bytes_of(block)[cut])) --cut;
  return (cut == 0 || kernels().is_utf8(bytes_of(block), cut)) && utf8::valid(block.substr(cut));
}

// Appends the field's string to `text`. The line must be an object with that key exactly once.
bool read_field(std::string_view line, std::string_view field, Buffer<u8>& scratch,
                Buffer<u8>& text) {
  JsonCursor cursor(line);
  bool found = false;
  const auto member = [&] {
    scratch.clear();
    if (!cursor.string(scratch) || !cursor.take(':')) return false;
    if (view_of(scratch.data(), scratch.size()) != field) return cursor.skip_value(scratch);
    return !std::exchange(found, true) && cursor.string(text);
  };
  return cursor.whole_list('{', '}', member) && found;
}

}  // namespace

std::optional<ScannedLines> scan_lines(std::string_view block,
                                       std::optional<std::string_view> field) {
  if (!is_utf8(block)) return std::nullopt;
  ScannedLines scanned;
  scanned.text.room(block.size());
  Buffer<u8> scratch;
  const bool has_returns = block.find('\r') != std::string_view::npos;
  for (; !block.empty(); ++scanned.lines) {
    std::string_view line = block.substr(0, block.find('\n'));
    block.remove_prefix(std::min(line.size() + 1, block.size()));
    if (has_returns) {
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (line.find('\r') != std::string_view::npos) return std::nullopt;
    }
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    if (!field) {
      scanned.text.append(bytes_of(line), line.size());
    } else if (!read_field(line, *field, scratch, scanned.text)) {
      return std::nullopt;
    }
    scanned.ends.push_back(scanned.text.size());
  }
  return scanned;
}

}  // namespace piecemill
