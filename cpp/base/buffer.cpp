#include "base/buffer.hpp"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace piecemill {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[maybe_unused]] size_t gap_to_huge_page(const void* address) {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % kHugePage;
}

}  // namespace

void advise_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t gap = gap_to_huge_page(block);
  if (bytes >= gap + kHugePage) {
    madvise(static_cast<u8*>(block) + gap, (bytes - gap) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

std::shared_ptr<void> map_zeroed(size_t bytes, [[maybe_unused]] Use use) {
#ifdef _WIN32
  void* block = VirtualAlloc(nullptr, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
  if (block == nullptr) throw std::bad_alloc();
  return {block, [](void* mapped) { VirtualFree(mapped, 0, MEM_RELEASE); }};
#else
  const bool huge = use == Use::kDense && bytes >= kHugePage / 4;
  const size_t size = huge ? bytes + (2 * kHugePage) : bytes;
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  void* start = static_cast<u8*>(block) + (huge ? gap_to_huge_page(block) : 0);
  // Round up, so that the last page is also huge if at least a quarter of it is used.
  if (huge) advise_huge_pages(start, bytes + (kHugePage * 3 / 4));
  return {start, [block, size](void* /*start*/) { munmap(block, size); }};
#endif
}

}  // namespace piecemill
