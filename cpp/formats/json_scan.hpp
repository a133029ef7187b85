// Fast readers for the vocabulary and the merges in `tokenizer.json`. They return flat arrays.
//
// They handle only the common, valid forms. For anything else they return nothing, and the Python
// reader, which has the full rules and the error messages, takes over.
#pragma once

#include <optional>
#include <string>

#include "base/strings.hpp"
#include "base/tokens.hpp"

namespace piecemill {

struct ScannedVocab {
  Strings tokens;
  // From `scan_scored`: the scores as `tokenizers` parses them, and their text, joined by commas.
  std::vector<double> scores;
  std::string score_text;
  // From `scan_vocab`: a `Kind` for each id, which marks the ids that have no token.
  std::string kinds;
};

// Reads Unigram's list of [token, score].
std::optional<ScannedVocab> scan_scored(std::string_view json);
// Reads an object that maps tokens to ids, which must be below `most_ids`.
std::optional<ScannedVocab> scan_vocab(std::string_view json, size_t most_ids);

// Reads BPE's merges, and returns three ids for each: left, right and merged. `prefix` is the
// model's `continuing_subword_prefix`.
std::optional<std::vector<u32>> scan_merges(std::string_view json, const Strings& tokens,
                                            std::string_view prefix);

}  // namespace piecemill
