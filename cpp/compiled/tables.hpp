// All that a compiled file holds beside its spec: enough to encode and decode with no Python.
#pragma once

#include "engine/batch.hpp"
#include "stages/decode/decoder.hpp"

namespace piecemill {

// What `piecemill.calls.options` makes of a call's options, worked out ahead for the C library.
struct Presets {
  // A template, or why the options are refused.
  struct Row {
    Plan plan;
    std::string fault;
  };
  // The rows count through these options, the last fastest. `bos` and `eos` go None, True, False.
  static constexpr size_t kRows = 36;
  const Row& row(bool paired, bool add_special_tokens, size_t bos, size_t eos) const {
    return rows[(((((size_t{paired} * 2) + size_t{add_special_tokens}) * 3) + bos) * 3) + eos];
  }

  void transfer(Archive& archive);

  std::vector<Row> rows;
  Padding padding;
  // The ids that `parse_special` may name, in order.
  std::vector<u32> control_ids;
  // -1 for none.
  i32 bos_id = -1, eos_id = -1, pad_id = -1, unk_id = -1;
  i64 model_max_length = -1;
  bool takes_type_ids = false;
  u32 longest_text = 0;
};

struct CompiledTables {
  void transfer(Archive& archive);

  EngineTables encoding;
  Decoder decoder;
  Presets presets;
};

}  // namespace piecemill
