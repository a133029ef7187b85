#include "formats/binary_scan.hpp"

#include "base/utf8.hpp"

#include <bit>

namespace piecemill {
namespace {

// Protocol Buffers tags: a field's number and its wire type.
constexpr char kFirstField = 0x0A;
constexpr char kScore = 0x15;
constexpr char kType = 0x18;
// SentencePiece's piece types. A piece that states none is normal.
constexpr char kNormalType = 1;
constexpr char kLastType = 6;
// `Strings` stores its positions in 32 bits.
constexpr size_t kMostBytes = size_t{1} << 30U;

u64 little_endian(std::string_view bytes) {
  u64 value = 0;
  for (size_t at = 0; at < bytes.size(); ++at) value |= u64{bytes_of(bytes)[at]} << (8 * at);
  return value;
}

// Removes field 1 from the front of `data`, if it is there and its length fits in one byte.
bool take_first_field(std::string_view& data, std::string_view& field) {
  if (data.size() < 2 || data[0] != kFirstField) return false;
  const size_t length = bytes_of(data)[1];
  if (length > 127 || length > data.size() - 2) return false;
  field = data.substr(2, length);
  data.remove_prefix(2 + length);
  return true;
}

}  // namespace

// A piece is: kFirstField, length, {kFirstField, length, text, [kScore, float32], [kType, type]}.
ScannedRun scan_pieces(std::string_view data) {
  ScannedRun run;
  std::string_view rest = data.substr(0, kMostBytes);
  const size_t size = rest.size();
  std::string_view piece;
  std::string_view text;
  while (take_first_field(rest, piece) && take_first_field(piece, text)) {
    float score = 0;
    if (piece.size() >= 5 && piece[0] == kScore) {
      score = std::bit_cast<float>(static_cast<u32>(little_endian(piece.substr(1, 4))));
      piece.remove_prefix(5);
    }
    const bool typed =
        piece.size() == 2 && piece[0] == kType && piece[1] >= kNormalType && piece[1] <= kLastType;
    if (!typed && !piece.empty()) break;
    run.strings.push(text);
    run.scores.push_back(score);
    run.types.push_back(typed ? piece[1] : kNormalType);
    run.size = size - rest.size();
  }
  return run;
}

ScannedRun scan_strings(std::string_view data, size_t count, size_t longest) {
  ScannedRun run;
  std::string_view rest = data.substr(0, kMostBytes);
  for (; count > 0 && rest.size() >= 8; --count) {
    const u64 length = little_endian(rest.substr(0, 8));
    if (length > longest || length > rest.size() - 8) break;
    run.strings.push(rest.substr(8, length));
    rest.remove_prefix(8 + length);
    run.size += 8 + length;
  }
  return run;
}

u32 first_repeat(const Strings& strings) {
  StringIndex index(strings.size());
  for (u32 id = 0; id < strings.size(); ++id) {
    if (!strings[id].empty() && index.insert(strings, id) != kNoId) return id;
  }
  return kNoId;
}

}  // namespace piecemill
