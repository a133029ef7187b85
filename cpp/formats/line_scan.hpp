// Reads a block of whole lines into a column of documents.
//
// As in json_scan.hpp, anything that is not plainly valid is left to the Python reader.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.hpp"

namespace piecemill {

struct ScannedLines {
  // The documents end to end, and where each one ends.
  Buffer<u8> text;
  std::vector<size_t> ends;
  // Blank lines count too.
  size_t lines = 0;
};

// A document is each line that is not blank or, given a field, that string in the line's object.
std::optional<ScannedLines> scan_lines(std::string_view block,
                                       std::optional<std::string_view> field);

}  // namespace piecemill
