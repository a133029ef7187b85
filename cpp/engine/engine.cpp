#include "engine/engine.hpp"

namespace piecemill {

EngineTables::EngineTables(Pipeline stages, std::shared_ptr<const Model> word_model,
                           std::vector<u8> trim_passes, CharTable spaces)
    : pipeline(std::move(stages)),
      model(std::move(word_model)),
      trims(std::move(trim_passes)),
      whitespace(std::move(spaces)) {
  const Vocab& vocab = model->vocab();
  blanks = Table(std::vector<Blanks>(trims.empty() ? 0 : vocab.size()));
  std::string spelled;
  for (size_t id = 0; id < blanks.size(); ++id) {
    spelled.clear();
    vocab.spelling.respell(vocab.tokens[id], spelled);
    blanks[id] = blanks_in(spelled);
  }
}

Blanks EngineTables::blanks_in(std::string_view spelled) const {
  Blanks found{0, 0};
  bool past_leading = false;
  utf8::for_each(spelled, [&](u32 code) {
    const bool blank = code == kByteAlphabet.character(' ') || whitespace.has(code);
    past_leading |= !blank;
    found = {found.leading + u32{!past_leading}, blank ? found.trailing + 1 : 0};
  });
  return found;
}

Engine::WorkspaceLease::WorkspaceLease(ObjectPool<Workspace>::Lease borrowed)
    : ObjectPool<Workspace>::Lease(std::move(borrowed)) {
  get()->scratch.ids.clear();
  get()->scratch.marks.clear();
  get()->scratch.blanks.clear();
}

Engine::WorkspaceLease::~WorkspaceLease() {
  if (get() != nullptr) get()->shrink();
}

}  // namespace piecemill
