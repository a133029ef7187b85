// Converts decoded bytes to a Python `str`, with U+FFFD for invalid UTF-8.
//
// CPython's UTF-8 decoder branches on every character, which is slow where scripts mix. On very
// short texts it spends most of its time resizing the string. So it is used only for the cases that
// the code here does not handle.
#pragma once

#include "base/utf8.hpp"
#include "python/bindings.hpp"
#include "simd/kernels.hpp"

namespace piecemill {

// In bytes. This is about the length of a few tokens.
inline constexpr size_t kShortText = 32;

PIECEMILL_INLINE bool is_ascii(std::string_view text) {
  u8 seen = 0;
  for (const char byte : text) seen |= static_cast<u8>(byte);
  return seen < 0x80;
}

PIECEMILL_INLINE py::object str_from_ascii(std::string_view text) {
  // CPython caches the strings of one character.
  if (text.size() == 1) return checked(PyUnicode_FromOrdinal(text[0]));
  py::object made = checked(PyUnicode_New(std::ssize(text), 0x7F));
  std::ranges::copy(text, static_cast<char*>(PyUnicode_DATA(made.ptr())));
  return made;
}

// This overload is fast for short texts.
inline py::object to_str(std::string_view text) {
  if (is_ascii(text)) return str_from_ascii(text);
  if (text.size() > kShortText || !utf8::valid(text)) {
    // NOLINTNEXTLINE(*-stringview-data-usage)
    return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  }
  u32 codes[kShortText];
  Py_ssize_t count = 0;
  utf8::for_each(text, [&](u32 code) { codes[count++] = code; });
  return checked(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, codes, count));
}

// This overload is also fast for long texts, which must be followed by kSlack readable bytes. If
// the text is known to be valid, `is_utf8` skips the validation.
inline py::object to_str(std::string_view text, bool is_utf8, Buffer<u16>& scratch) {
  if (text.size() <= kShortText) return to_str(text);
  // Most non-ASCII text has a non-ASCII byte near its start, so check that part first.
  if (is_ascii(text.substr(0, kShortText)) && is_ascii(text)) return str_from_ascii(text);
  const Kernels& simd = kernels();
  if (!is_utf8 && !simd.is_utf8(bytes_of(text), text.size())) return to_str(text);
  u16* const units = scratch.resize(text.size());
  const u16* const end = simd.to_ucs2(bytes_of(text), text.size(), units);
  if (end == nullptr) return to_str(text);
  return checked(PyUnicode_FromKindAndData(PyUnicode_2BYTE_KIND, units, end - units));
}

}  // namespace piecemill
