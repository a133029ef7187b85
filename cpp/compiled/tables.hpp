// Everything that a compiled file holds besides its spec. It is enough to encode and decode without
// Python.
#pragma once

#include "engine/batch.hpp"
#include "stages/decode/decoder.hpp"

namespace piecemill {

// The C library cannot call `piecemill.calls.options`, so that module's result for each combination
// of options is computed when the file is compiled.
struct Presets {
  // The post-processor's layout for one combination, or the error message if it is not allowed.
  struct Row {
    Plan plan;
    std::string fault;
  };
  // There is one row for each combination of these arguments. `bos` and `eos` are 0 for None, 1 for
  // True and 2 for False.
  static constexpr size_t kRows = 36;
  const Row& row(bool paired, bool add_special_tokens, size_t bos, size_t eos) const {
    return rows[(((((size_t{paired} * 2) + size_t{add_special_tokens}) * 3) + bos) * 3) + eos];
  }

  void transfer(Archive& archive);

  std::vector<Row> rows;
  Padding padding;
  // The ids that `parse_special` may name, sorted.
  std::vector<u32> control_ids;
  // These five are -1 if the tokenizer has no such value.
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
