#include "engine/engine.hpp"

namespace piecemill {

void Workspace::shrink() {
  constexpr size_t kKeptBytes = size_t{32} << 20;
  if (scratch.bytes > kKeptBytes) scratch = {};
}

Engine::Engine(Pipeline pipeline, std::shared_ptr<const Model> model, std::vector<bool> trims,
               CharTable whitespace, u32 threads)
    : pipeline_(std::move(pipeline)),
      model_(std::move(model)),
      trims_(std::move(trims)),
      whitespace_(std::move(whitespace)),
      threads_(threads),
      seats_(threads + 64) {
  const Vocab& vocab = model_->vocab();
  std::string spelled;
  for (size_t id = 0; id < vocab.size() && !trims_.empty(); ++id) {
    spelled.clear();
    vocab.spelling.respell(vocab.tokens[id], spelled);
    blanks_.push_back(blanks_in(spelled));
  }
}

Engine::~Engine() {
  // After a fork, a taken seat's workspace may have been half way through a change.
  for (Seat& seat : seats_) {
    if (seat.taken) std::ignore = seat.workspace.release();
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

Engine::Loan::Loan(const Engine& engine, u32 seat) : Loan() {
  for (size_t index = seat; index < engine.seats_.size(); ++index) {
    Seat& candidate = engine.seats_[index];
    if (candidate.taken.exchange(true, std::memory_order_acquire)) continue;
    taken_ = &candidate.taken;
    if (!candidate.workspace) candidate.workspace = std::make_unique<Workspace>(engine.model());
    workspace_ = candidate.workspace.get();
    workspace_->scratch.ids.clear();
    workspace_->scratch.marks.clear();
    workspace_->scratch.blanks.clear();
    return;
  }
  workspace_ = new Workspace(engine.model());
}

Engine::Loan::~Loan() {
  if (taken_ == nullptr) {
    delete workspace_;
    return;
  }
  if (workspace_ != nullptr) workspace_->shrink();
  taken_->store(false, std::memory_order_release);
}

}  // namespace piecemill
