// A compiled vocabulary's file: a header, the portable spec, and the tables. See docs/compiled.md.
#pragma once

#include "compiled/tables.hpp"

namespace piecemill {

// Names the tables' layout and meaning. A file with another number is rebuilt from its spec, so
// this must change whenever any model's stored bytes do, by a change to the planner too.
inline constexpr u64 kLayout = 1;

class CompiledFile {
 public:
  // Checks all but the spec. A file that is not sound gives std::invalid_argument.
  explicit CompiledFile(Table<u8> bytes);
  explicit CompiledFile(const std::shared_ptr<MappedFile>& file);

  // The whole file. The same arguments give the same bytes.
  static Buffer<u8> make(std::string_view spec, CompiledTables tables);

  std::string_view spec() const;
  const std::shared_ptr<const MappedFile>& file() const { return file_; }

  // None if they have another layout. They keep the bytes alive.
  const std::optional<CompiledTables>& tables() const { return tables_; }

 private:
  Table<u8> bytes_;
  std::shared_ptr<const MappedFile> file_;
  std::optional<CompiledTables> tables_;
};

}  // namespace piecemill
