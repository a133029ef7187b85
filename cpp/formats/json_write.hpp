// A fast writer for Unigram's vocabulary in `tokenizer.json`.
#pragma once

#include <optional>

#include "base/strings.hpp"

namespace piecemill {

// The reverse of `scan_scored`. `kinds` has a Kind for each token. If an id has no token or no
// score, this returns nothing, and the Python writer takes over.
std::optional<Buffer<u8>> write_scored(const Strings& tokens, std::string_view kinds,
                                       std::string_view score_text);

}  // namespace piecemill
