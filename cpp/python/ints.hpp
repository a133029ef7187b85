// Ids as Python's ints, and back.
#pragma once

#include "python/bindings.hpp"

namespace piecemill {

// Once, on import.
void bind_ints();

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
