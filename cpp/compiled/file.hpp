// Reads and writes compiled tokenizer files. A file has a header, the portable spec, and the core's
// tables, which are used in place after mapping the file. See docs/compiled.md.
#pragma once

#include "compiled/tables.hpp"

namespace piecemill {

// The version of the tables' layout and meaning. If a file has another number, its tables are
// rebuilt from its spec. So this must change whenever the stored bytes of any tokenizer change,
// even if the cause is a change to the planner in `piecemill.native`.
inline constexpr u64 kLayout = 1;

class CompiledFile {
 public:
  // Validates everything but the spec's content. Throws std::invalid_argument for a bad file.
  explicit CompiledFile(Table<u8> bytes);
  explicit CompiledFile(const std::shared_ptr<MappedFile>& file);

  // Returns the bytes of a new file. The same arguments always give the same bytes.
  static Buffer<u8> make(std::string_view spec, CompiledTables tables);

  std::string_view spec() const;
  const std::shared_ptr<const MappedFile>& file() const { return file_; }

  // Empty if the file's layout is not kLayout. The tables keep the file's bytes alive.
  const std::optional<CompiledTables>& tables() const { return tables_; }

 private:
  Table<u8> bytes_;
  std::shared_ptr<const MappedFile> file_;
  std::optional<CompiledTables> tables_;
};

}  // namespace piecemill
