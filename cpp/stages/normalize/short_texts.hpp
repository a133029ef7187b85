// Runs normalizers on short texts, such as added tokens, without building any table for them.
#pragma once

#include <variant>

#include "stages/normalize/char_steps.hpp"

namespace piecemill {

using Normalizer = std::variant<std::shared_ptr<CharStep>, std::shared_ptr<Rewrite>>;

std::vector<std::string> normalize(const std::vector<Normalizer>& steps,
                                   std::vector<std::string> texts);

}  // namespace piecemill
