#include "python/ints.hpp"

#include <atomic>

namespace piecemill {
namespace {

// The int of each id that has been returned in a list, by any tokenizer. They are never freed. As
// they are made in the order of first use, the common ones lie together.
using Ints = Table<std::atomic<PyObject*>>;

std::atomic<PyObject*>* shared_ints() {
  static const Ints* const table = new Ints(size_t{kNoId} + 1, Use::kDense);
  return table->data();
}

PyObject* new_int(i32 id) {
  py::object made = checked(PyLong_FromLong(id));
  if (static_cast<u32>(id) >= kNoId) return made.release().ptr();
  // If two threads make the same one at once, one of the ints is merely not used again.
  PyObject* const number = immortal(std::move(made));
  shared_ints()[id].store(number, std::memory_order_release);
  return Py_NewRef(number);
}

}  // namespace

py::object list_of(std::span<const i32> ids) {
  const std::atomic<PyObject*>* const table = shared_ints();
  const auto place = [table](i32 id) { return table + std::min(static_cast<u32>(id), kNoId); };
  // Both the table and the ints are often far out in memory, so all of a short list's loads are
  // started before any is needed.
  constexpr size_t kAhead = 64;
  const auto opening = ids.first(std::min(ids.size(), kAhead));
  for (const i32 id : opening) prefetch(place(id));
  py::object list = checked(PyList_New(static_cast<Py_ssize_t>(ids.size())));
  for (const i32 id : opening) prefetch(place(id)->load(std::memory_order_relaxed));
  PyObject** item = reinterpret_cast<PyListObject*>(list.ptr())->ob_item;
  for (const i32 id : ids) {
    PyObject* const known = place(id)->load(std::memory_order_acquire);
    *item++ = known != nullptr ? Py_NewRef(known) : new_int(id);
  }
  return list;
}

}  // namespace piecemill
