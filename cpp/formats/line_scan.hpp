// A fast reader for corpora in plain text or JSON Lines. It turns a block of whole lines into a
// list of documents.
//
// As in json_scan.hpp, it returns nothing for invalid or rare input, and Python's reader takes
// over.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.hpp"

namespace piecemill {

struct ScannedLines {
  // The concatenated documents, and where each one ends.
  Buffer<u8> text;
  std::vector<size_t> ends;
  // The number of lines read, including blank ones.
  size_t lines = 0;
};

// Each non-blank line is one document. With `field`, each line is a JSON object, and the document
// is the string under that key.
std::optional<ScannedLines> scan_lines(std::string_view block,
                                       std::optional<std::string_view> field);

}  // namespace piecemill
