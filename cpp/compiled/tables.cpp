#include "compiled/tables.hpp"

#include "base/archive.hpp"

namespace piecemill {

void Presets::transfer(Archive& archive) {
  size_t count = 0;
  archive.each(rows, [&](Row& each) {
    const bool paired = count++ >= kRows / 2;
    archive(each.fault);
    if (each.fault.empty()) each.plan.transfer_post_processor(archive, paired);
  });
  archive(padding.pad_id, padding.on_left, control_ids, bos_id, eos_id, pad_id, unk_id,
          model_max_length, takes_type_ids, longest_text);
  Archive::require(count == kRows && longest_text <= TextBuffer::kMostBytes / 4, "the options");
}

void CompiledTables::transfer(Archive& archive) {
  archive(encoding, decoder, presets);
  Archive::require(decoder.size() >= encoding.model->vocab().size(), "the decoder");
}

}  // namespace piecemill
