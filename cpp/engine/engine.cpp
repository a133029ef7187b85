#include "engine/engine.hpp"

namespace piecemill {

Engine::Engine(Pipeline pipeline, std::shared_ptr<const Model> model, std::vector<bool> trims,
               CharTable whitespace, u32 threads)
    : pipeline_(std::move(pipeline)),
      model_(std::move(model)),
      trims_(std::move(trims)),
      whitespace_(std::move(whitespace)),
      threads_(threads),
      seats_(threads),
      caches_(threads) {
  const Vocab& vocab = model_->vocab();
  std::string spelled;
  for (size_t id = 0; id < vocab.size() && !trims_.empty(); ++id) {
    spelled.clear();
    vocab.spelling.respell(vocab.tokens[id], spelled);
    blanks_.push_back(blanks_in(spelled));
  }
}

Blanks Engine::blanks_in(std::string_view spelled) const {
  Blanks blanks{0, 0};
  bool solid = false;
  utf8::for_each(spelled, [&](u32 code) {
    const bool blank = code == kByteAlphabet.character(' ') || whitespace_.has(code);
    solid |= !blank;
    blanks = {blanks.leading + u32{!solid}, blank ? blanks.trailing + 1 : 0};
  });
  return blanks;
}

Engine::Loan::Loan(Seats<Workspace>::Lease borrowed)
    : Seats<Workspace>::Lease(std::move(borrowed)) {
  get()->scratch.ids.clear();
  get()->scratch.marks.clear();
  get()->scratch.blanks.clear();
}

Engine::Loan::~Loan() {
  if (get() != nullptr) get()->shrink();
}

}  // namespace piecemill
