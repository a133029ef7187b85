// Stores and opens an engine's tables and a plan, and validates them: see base/archive.hpp.
#include "base/archive.hpp"
#include "engine/batch.hpp"
#include "stages/normalize/rewrites.hpp"

namespace piecemill {

void Pipeline::transfer(Archive& archive, bool takes_bytes) {
  archive(parts_.raw_tokens, parts_.normalizers, parts_.normalized_tokens, parts_.fallback_triggers,
          parts_.needs_origins, parts_.allows_chunks, parts_.unmarks_spaces);
  Archive::require_all(
      parts_.normalizers, [](const auto& step) { return step != nullptr; }, "the normalizers");
  for (std::vector<Step>* steps : {&parts_.steps, &parts_.fallback_steps}) {
    // After a step that cuts inside characters, words are not valid UTF-8. The only step that may
    // follow is the mapping to the byte-level alphabet, which makes them valid again.
    bool in_bytes = false;
    archive.each(*steps, [&](Step& step) {
      archive(step.rewrite, step.splitter);
      const bool maps_bytes = dynamic_cast<const SpellBytes*>(step.rewrite.get()) != nullptr;
      Archive::require(!step.rewrite != !step.splitter && (!in_bytes || maps_bytes), "the steps");
      in_bytes = step.splitter && step.splitter->splits_characters();
    });
    Archive::require(!in_bytes || takes_bytes, "the steps");
  }
}

void EngineTables::transfer(Archive& archive) {
  archive(model, trims, whitespace, blanks);
  pipeline.transfer(archive, model->vocab().spelling.bytes);
  Archive::require(trims.empty() || blanks.size() == model->vocab().size(), "the offsets' trims");
}

void Plan::transfer_post_processor(Archive& archive, bool paired) {
  archive(slots, keep_end, opening_id, closing_id);
  const auto count = [&](i32 id) {
    return static_cast<size_t>(std::ranges::count(slots, id, &Slot::id));
  };
  Archive::require(count(kFirst) == 1 && count(kSecond) == size_t{paired}, "a post-processor");
  Archive::require_all(slots, [](Slot slot) { return slot.id >= kSecond; }, "a post-processor");
  if (archive.opening()) fixed_slots = slots.size() - 1 - size_t{paired};
}

}  // namespace piecemill
