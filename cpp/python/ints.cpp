#include "python/ints.hpp"

namespace piecemill {

// Each id costs two dependent loads that may miss the CPU's cache: its pointer, and the int's
// reference count. So the pointers are prefetched far ahead, and the ints half as far.
py::object list_of(std::span<const i32> ids) {
  constexpr size_t kAhead = 32;
  const auto place = [&](size_t at) {
    return &shared_ints[static_cast<u32>(ids[at]) % kSharedInts];
  };
  const auto prefetch_int = [&](size_t at) {
    prefetch(place(at)->load(std::memory_order_relaxed));
  };
  const size_t size = ids.size();
  // These loads overlap with making the list.
  for (size_t at = 0; at < std::min(size, 2 * kAhead); ++at) prefetch_int(at);
  py::object list = checked(PyList_New(std::ssize(ids)));
  PyObject** const items = PySequence_Fast_ITEMS(list.ptr());
  for (size_t at = 0; at < size; ++at) {
    if (at + (2 * kAhead) < size) prefetch(place(at + (2 * kAhead)));
    if (at + kAhead < size) prefetch_int(at + kAhead);
    items[at] = int_of(ids[at]);
  }
  return list;
}

}  // namespace piecemill
