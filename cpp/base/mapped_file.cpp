#include "base/mapped_file.hpp"

#include <chrono>
#include <system_error>
#include <utility>

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace piecemill {

#ifdef _WIN32

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const auto check = [](bool done) {
    if (!done) throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  };
  HANDLE opened = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  check(opened != INVALID_HANDLE_VALUE);
  file_.reset(opened, CloseHandle);
  LARGE_INTEGER size;
  check(GetFileSizeEx(opened, &size));
  if (size.QuadPart == 0) return;
  HANDLE made = CreateFileMappingW(opened, nullptr, PAGE_READONLY, 0, 0, nullptr);
  check(made != nullptr);
  const std::shared_ptr<void> mapping(made, CloseHandle);
  void* const block = MapViewOfFile(made, FILE_MAP_READ, 0, 0, 0);
  check(block != nullptr);
  bytes_ = {std::shared_ptr<void>(block, UnmapViewOfFile), block,
            static_cast<size_t>(size.QuadPart)};
}

bool MappedFile::has_changed() const { return false; }

#else

namespace {

i64 modified_at(const struct stat& status) {
#ifdef __APPLE__
  const timespec& time = status.st_mtimespec;
#else
  const timespec& time = status.st_mtim;
#endif
  return static_cast<i64>((static_cast<u64>(time.tv_sec) << 30) + static_cast<u64>(time.tv_nsec));
}

// An fstat costs as much as encoding a short query. A thread that makes calls back to back
// therefore does it only once per kInterval, which is less time than truncating a file takes.
bool is_time_to_stat(const void* file) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kInterval(8);
  thread_local const void* last_file = nullptr;
  thread_local Clock::time_point next;
  const Clock::time_point now = Clock::now();
  if (file == last_file && now < next) return false;
  last_file = file;
  next = now + kInterval;
  return true;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const auto check = [](bool done) {
    if (!done) throw std::system_error(errno, std::generic_category());
  };
  // Without O_NONBLOCK, a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check(file >= 0);
  file_.reset(new int(file), [](const int* held) {
    close(*held);
    delete held;
  });
  struct stat status{};
  check(fstat(file, &status) == 0);
  if (!S_ISREG(status.st_mode)) throw std::invalid_argument("this is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* const block = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (block == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  check(block != MAP_FAILED);
  bytes_ = {std::shared_ptr<void>(block, [size](void* start) { munmap(start, size); }), block,
            size};
  inode_ = status.st_ino;
  modified_ = modified_at(status);
}

bool MappedFile::has_changed() const {
  struct stat status{};
  // A process that became a daemon may have closed our descriptor, or reused its number for another
  // file. The inode shows whether it is still the same file.
  const bool is_known = is_time_to_stat(this) &&
                        fstat(*static_cast<const int*>(file_.get()), &status) == 0 &&
                        status.st_ino == inode_;
  if (is_known && std::cmp_not_equal(status.st_size, bytes_.size())) return true;
  if (std::memcmp(head_.data(), bytes_.data(), head_.size()) != 0) return true;
  if (!is_known || modified_at(status) == modified_) return false;
  if (!is_intact_(bytes_)) return true;
  modified_ = modified_at(status);
  return false;
}

#endif

void MappedFile::verify_with(bool (*is_intact)(const Table<u8>&)) {
  is_intact_ = is_intact;
  head_ = load<decltype(head_)>(bytes_.data());
}

void MappedFile::check_unchanged() const {
  if (!changed_.load(std::memory_order_relaxed) && !has_changed()) return;
  changed_ = true;
  const std::u8string name = path_.u8string();
  throw FileChanged(std::string(name.begin(), name.end()) +
                    ": the file was overwritten while it was open. Load it again, and in future "
                    "replace it with `mv` or `piecemill compile`, not `cp`");
}

void read_ahead([[maybe_unused]] const Table<u8>& file) {
#ifdef MADV_POPULATE_READ
  advise_huge_pages(file.data(), file.size());
  madvise(file.data(), file.size(), MADV_POPULATE_READ);
#elif defined(_WIN32)
  WIN32_MEMORY_RANGE_ENTRY all{file.data(), file.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &all, 0);
#endif
}

}  // namespace piecemill
