// Reads the large parts of a JSON vocabulary into columns.
//
// These take only what is plainly valid. For anything else they return nothing, and the Python
// reader, which has all the rules and messages, takes over.
#pragma once

#include <optional>
#include <string>

#include "base/strings.hpp"
#include "base/tokens.hpp"

namespace piecemill {

struct ScannedVocab {
  Strings tokens;
  // For a list of [token, score]: the scores as `tokenizers` reads them, and as they are written.
  std::vector<double> scores;
  std::string score_text;
  // For an object of token: id.
  std::string kinds;
};

std::optional<ScannedVocab> scan_scored(std::string_view json);
std::optional<ScannedVocab> scan_vocab(std::string_view json, size_t most_ids);

// Rows of left, right and merged ids.
std::optional<std::vector<u32>> scan_merges(std::string_view json, const Strings& tokens,
                                            std::string_view prefix);

}  // namespace piecemill
