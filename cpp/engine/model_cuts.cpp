#include "engine/model_cuts.hpp"

#include "stages/split/splitters.hpp"

namespace piecemill {

std::shared_ptr<Splitter> space_splitter(bool drop_lone, const Model* in_parts) {
  SpaceRules rules;
  rules.mode = drop_lone ? SpaceRules::kDropLone : SpaceRules::kEvery;
  if (in_parts != nullptr && in_parts->takes_parts()) {
    // Text that contains a special or unknown token's text takes the pipeline's fallback steps
    // instead of this pre-tokenizer, so those tokens can be ignored here.
    const Vocab& vocab = in_parts->vocab();
    vocab.add_part_cuts(rules, in_parts->unk(), [&](size_t id) {
      return (vocab.is_special(id) || id == in_parts->unk()) &&
             vocab.tokens[id].find(' ') == std::string_view::npos;
    });
  }
  return std::make_shared<SpaceSplitter>(rules);
}

std::shared_ptr<Splitter> unspanned_splitter(const Model& model) {
  if (!model.allows_extra_cuts()) return nullptr;
  SpaceRules rules = model.vocab().unspanned_cuts(model.unk(), model.has_byte_fallback());
  model.vocab().add_part_cuts(rules, model.unk(), [&](size_t id) { return !model.can_reach(id); });
  return std::make_shared<SpaceSplitter>(rules);
}

}  // namespace piecemill
