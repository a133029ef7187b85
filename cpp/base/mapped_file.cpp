#include "base/mapped_file.hpp"

#include <system_error>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace piecemill {

#ifdef _WIN32

Table<u8> map_file(const std::filesystem::path& path) {
  const auto check = [](bool done) {
    if (!done) throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  };
  HANDLE opened = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  check(opened != INVALID_HANDLE_VALUE);
  const std::shared_ptr<void> file(opened, CloseHandle);
  LARGE_INTEGER size;
  check(GetFileSizeEx(opened, &size));
  if (size.QuadPart == 0) return {};
  HANDLE made = CreateFileMappingW(opened, nullptr, PAGE_READONLY, 0, 0, nullptr);
  check(made != nullptr);
  const std::shared_ptr<void> mapping(made, CloseHandle);
  void* const block = MapViewOfFile(made, FILE_MAP_READ, 0, 0, 0);
  check(block != nullptr);
  return {std::shared_ptr<void>(block, UnmapViewOfFile), block, static_cast<size_t>(size.QuadPart)};
}

#else

Table<u8> map_file(const std::filesystem::path& path) {
  const auto check = [](bool done) {
    if (!done) throw std::system_error(errno, std::generic_category());
  };
  // Without O_NONBLOCK, a named pipe would wait for a writer.
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check(file >= 0);
  const std::unique_ptr<int, void (*)(const int*)> closer(&file,
                                                          [](const int* held) { close(*held); });
  struct stat status{};
  check(fstat(file, &status) == 0);
  if (!S_ISREG(status.st_mode)) throw std::invalid_argument("this is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* const block = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (block == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  check(block != MAP_FAILED);
  return {std::shared_ptr<void>(block, [size](void* start) { munmap(start, size); }), block, size};
}

#endif

void read_ahead([[maybe_unused]] const Table<u8>& file) {
#ifdef MADV_POPULATE_READ
  advise_huge_pages(file.data(), file.size());
  madvise(file.data(), file.size(), MADV_POPULATE_READ);
#endif
}

}  // namespace piecemill
