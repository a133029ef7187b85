// A whole file as read-only memory, which all processes that map it share.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <stdexcept>

#include "base/buffer.hpp"

namespace piecemill {

struct FileChanged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The memory follows the file. If another program writes into the file, as `cp` does, the memory
// changes too, and reading past a new, shorter end kills the process. So every call that reads
// mapped tables first calls `check_unchanged`.
class MappedFile {
 public:
  // Throws std::system_error. Nothing is read yet.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() = default;

  const Table<u8>& bytes() const { return bytes_; }

  // The file's first bytes must hold a checksum of the rest, which `is_intact` verifies. It runs
  // only if the time of modification moves, to tell a real change from a `touch`.
  void verify_with(bool (*is_intact)(const Table<u8>&));

  // Throws FileChanged, then and ever after, if the content is no longer what was opened.
  void check_unchanged() const;

 private:
  bool has_changed() const;

  std::filesystem::path path_;
  // The open file. On Windows, holding it keeps all writers out.
  std::shared_ptr<void> file_;
  Table<u8> bytes_;
  bool (*is_intact_)(const Table<u8>&) = nullptr;
  std::array<u8, 64> head_{};
  u64 inode_ = 0;
  mutable std::atomic<i64> modified_{0};
  mutable std::atomic<bool> changed_{false};
};

inline std::shared_ptr<MappedFile> map_file(const std::filesystem::path& path) {
  return std::make_shared<MappedFile>(path);
}

// Brings all of it in at once, which is quicker than a fault for every few pages.
void read_ahead(const Table<u8>& file);

}  // namespace piecemill
