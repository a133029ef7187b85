// Pre-tokenizers that depend on the model's vocabulary. They add cuts that cannot change the ids,
// because shorter words hit the cache more often.
#pragma once

#include "models/model.hpp"
#include "stages/text.hpp"

namespace piecemill {

// Cuts before every space. With `drop_lone`, words that are only a space are dropped. If `in_parts`
// is a model that `takes_parts`, it also cuts between letters and punctuation.
std::shared_ptr<Splitter> space_splitter(bool drop_lone, const Model* in_parts);

// Cuts at the spaces and punctuation that no token spans. Null if the model allows no extra cuts.
std::shared_ptr<Splitter> unspanned_splitter(const Model& model);

}  // namespace piecemill
