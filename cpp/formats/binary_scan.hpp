// Reads the large parts of SentencePiece and GGUF files into columns.
//
// Each stops before the first item that is not plainly valid, and the Python reader, which has all
// the rules and messages, goes on from there. No length is used before it is checked.
#pragma once

#include <string>

#include "base/strings.hpp"

namespace piecemill {

struct ScannedRun {
  Strings strings;
  // Only for pieces.
  std::vector<float> scores;
  std::string types;
  // How many bytes of the input were read.
  size_t size = 0;
};

// The pieces that open a SentencePiece model.
ScannedRun scan_pieces(std::string_view data);

// Up to `count` GGUF strings, each a little-endian 64-bit length and at most `longest` bytes.
ScannedRun scan_strings(std::string_view data, size_t count, size_t longest);

// The first string that is not empty and equals an earlier one, or kNoId.
u32 first_repeat(const Strings& strings);

}  // namespace piecemill
