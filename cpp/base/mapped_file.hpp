// Maps a whole file into read-only memory, which is shared by all processes that map the file.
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

// If another program overwrites the file in place, as `cp` does, the mapped memory changes too, and
// reading past a new, shorter end kills the process. So every call that reads mapped tables first
// calls `check_unchanged`.
class MappedFile {
 public:
  // Maps the file without reading it. Throws std::system_error if that fails.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() = default;

  const Table<u8>& bytes() const { return bytes_; }

  // Sets the function that verifies the file's checksum, which must be in the file's first 64
  // bytes. It runs only when the modification time changes, to tell a real change from a `touch`.
  void verify_with(bool (*is_intact)(const Table<u8>&));

  // Throws FileChanged if the content has changed since it was opened. Once this has thrown, every
  // later call throws too.
  void check_unchanged() const;

 private:
  bool has_changed() const;

  std::filesystem::path path_;
  // The open file. On Windows, keeping it open prevents anyone from writing to it.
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

// Loads all of a mapped file's pages at once, which is faster than a page fault every few pages.
void read_ahead(const Table<u8>& file);

}  // namespace piecemill
