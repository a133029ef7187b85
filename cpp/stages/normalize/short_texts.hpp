// Normalizes a few short texts, such as added tokens, by running each step directly. That avoids
// the cost of building a CharMap's tables.
#pragma once

#include <variant>

#include "stages/normalize/char_steps.hpp"

namespace piecemill {

using Normalizer = std::variant<std::shared_ptr<CharStep>, std::shared_ptr<Rewrite>>;

std::vector<std::string> normalize(const std::vector<Normalizer>& steps,
                                   std::vector<std::string> texts);

}  // namespace piecemill
