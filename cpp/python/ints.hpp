// Ids as Python ints, and back.
//
// Ids recur from call to call, and making and freeing an int takes several times as long as sharing
// one. So each id's int is made on first use and kept for the life of the process.
#pragma once

#include <atomic>

#include "python/bindings.hpp"

namespace piecemill {

// Returns a new reference to the object in `place`, which `make` provides the first time.
template <class Make>
PIECEMILL_INLINE PyObject* made_once(std::atomic<PyObject*>& place, const Make& make) {
  PyObject* item = place.load(std::memory_order_acquire);
  if (item == nullptr) [[unlikely]] {
    PyObject* const made = immortal(make());
    if (!place.compare_exchange_strong(item, made)) return made;
    item = made;
  }
  return Py_NewRef(item);
}

// Larger values get a new int each time.
inline constexpr u32 kSharedInts = 1 << 19;
// The table is read at random, so it asks for huge pages, which a static array would not get. It is
// never freed, because other threads may still read it while the process exits.
// NOLINTNEXTLINE(*-throwing-static-initialization)
inline const auto& shared_ints = *new Table<std::atomic<PyObject*>>(kSharedInts, Use::kDense);

// Returns a new reference.
PIECEMILL_INLINE PyObject* int_of(i32 value) {
  const auto make = [value] { return checked(PyLong_FromLong(value)); };
  if (static_cast<u32>(value) >= kSharedInts) [[unlikely]] {
    return make().release().ptr();
  }
  return made_once(shared_ints[value], make);
}

py::object list_of(std::span<const i32> ids);

// The value of a small, exact int, or else kNotSmall.
inline constexpr i64 kNotSmall = std::numeric_limits<i64>::min();

PIECEMILL_INLINE i64 small_value(PyObject* item) {
  if (!PyLong_CheckExact(item)) return kNotSmall;
  auto* const number = reinterpret_cast<PyLongObject*>(item);
#if PY_VERSION_HEX >= 0x030C0000
  return PyUnstable_Long_IsCompact(number) != 0 ? PyUnstable_Long_CompactValue(number) : kNotSmall;
#else
  // The size is the number of digits, with the value's sign.
  const Py_ssize_t size = Py_SIZE(item);
  if (size == 1) [[likely]] {
    return number->ob_digit[0];
  }
  if (size == -1) return -i64{number->ob_digit[0]};
  return size == 0 ? 0 : kNotSmall;
#endif
}

}  // namespace piecemill
