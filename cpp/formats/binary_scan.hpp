// Fast readers for the vocabularies in SentencePiece and GGUF files. They return flat arrays.
//
// They handle only the common, valid encoding, and stop before the first item that differs from it.
// The Python reader, which has the full rules and the error messages, continues from there. Every
// length in the input is checked before it is used.
#pragma once

#include <string>

#include "base/strings.hpp"

namespace piecemill {

struct ScannedRun {
  Strings strings;
  // Only `scan_pieces` fills these two.
  std::vector<float> scores;
  std::string types;
  // How many bytes of the input were read.
  size_t size = 0;
};

// Reads the pieces at the start of a serialized SentencePiece model.
ScannedRun scan_pieces(std::string_view data);

// Reads up to `count` GGUF strings. Each is a little-endian 64-bit length and that many bytes, of
// which there may be at most `longest`.
ScannedRun scan_strings(std::string_view data, size_t count, size_t longest);

// The index of the first non-empty string that repeats an earlier one, or kNoId.
u32 first_repeat(const Strings& strings);

}  // namespace piecemill
