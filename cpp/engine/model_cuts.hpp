// The splitters that depend on a model's tokens.
#pragma once

#include "models/model.hpp"
#include "stages/text.hpp"

namespace piecemill {

// Cuts before spaces, and for a model that takes parts also between letters and signs.
std::shared_ptr<Splitter> space_splitter(bool drop_lone, const Model* in_parts);

// Cuts wherever no token spans the cut. Null if the model allows no such cuts.
std::shared_ptr<Splitter> unspanned_splitter(const Model& model);

}  // namespace piecemill
