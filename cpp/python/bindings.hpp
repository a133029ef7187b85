// Helpers shared by the files of the Python extension module.
#pragma once

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <optional>
#include <span>
#include <thread>

#include "base/strings.hpp"
#include "base/thread_pool.hpp"
#include "simd/checks.hpp"

namespace piecemill {

namespace py = pybind11;
using namespace py::literals;

void bind_prepared_calls(py::module_& module);
void bind_columns(py::module_& module);
void bind_compiled(py::module_& module);
void bind_decoder(py::module_& module);
void bind_encoder(py::module_& module);
void bind_models(py::module_& module);
void bind_stages(py::module_& module);
void bind_lines(py::module_& module);
void bind_lists(py::module_& module);
void bind_scanners(py::module_& module);
void bind_fast_methods(py::module_& module);
void bind_training(py::module_& module);

// In free-threaded Python, changing the reference count of an object that threads share is an
// atomic operation, and moves a cache line between CPUs. So the common calls avoid such changes.
#ifdef Py_GIL_DISABLED
inline constexpr bool kFreeThreaded = true;
#else
inline constexpr bool kFreeThreaded = false;
#endif

// Takes a new object that will never be freed. In free-threaded Python it is made immortal, so that
// its reference count is never written again.
inline PyObject* immortal(py::object made) {
#ifdef Py_GIL_DISABLED
  if (Py_REFCNT(made.ptr()) == 1) Py_SET_REFCNT(made.ptr(), PY_SSIZE_T_MAX);
#endif
  return made.release().ptr();
}

// In free-threaded Python, this locks an object against changes by other threads, as the GIL would.
// The protection holds only while no Python code runs.
class Locked {
 public:
#ifdef Py_GIL_DISABLED
  explicit Locked(PyObject* object) { PyCriticalSection_Begin(&section_, object); }
  ~Locked() { PyCriticalSection_End(&section_); }
#else
  explicit Locked(PyObject* /*object*/) {}
  ~Locked() = default;
#endif
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

#ifdef Py_GIL_DISABLED
 private:
  PyCriticalSection section_;
#endif
};

inline bool is_list_or_tuple(py::handle object) {
  return PyList_Check(object.ptr()) != 0 || PyTuple_Check(object.ptr()) != 0;
}

// Python code refers to the core's enums and flags by name, and never relies on their values.
template <class Enum>
void bind_enum(py::module_& module, const char* name,
               std::initializer_list<std::pair<const char*, Enum>> members) {
  py::native_enum<Enum> bound(module, name, "enum.Enum");
  for (const auto& [member, value] : members) bound.value(member, value);
  bound.finalize();
}

inline void bind_numbers(py::module_& module, const char* name,
                         const std::vector<std::pair<const char*, int>>& members) {
  module.attr(name) = py::module_::import("enum").attr("IntEnum")(
      name, members, "module"_a = module.attr("__name__"));
}

// A view of a bytes object, a memoryview or a contiguous array. It is valid while this object
// lives.
class Bytes {
 public:
  explicit Bytes(const py::handle& source) {
    if (PyObject_GetBuffer(source.ptr(), &view_, PyBUF_SIMPLE) != 0) throw py::error_already_set();
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }

  std::string_view view() const {
    return view_of(static_cast<const u8*>(view_.buf), static_cast<size_t>(view_.len));
  }

 private:
  Py_buffer view_{};
};

// Copies a Python buffer into a vector of T, which also aligns the items.
template <class T>
std::vector<T> items_of(const py::handle& source) {
  const Bytes bytes(source);
  std::vector<T> items(bytes.view().size() / sizeof(T));
  std::copy_n(bytes_of(bytes.view()), items.size() * sizeof(T),
              reinterpret_cast<u8*>(items.data()));
  return items;
}

template <class Items>
py::bytes bytes_from(const Items& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(items[0])};
}

// In these two functions, `vocab` is a `piecemill.spec.models.Vocab`.
inline void check_tokens(const py::handle& vocab) {
  const Bytes blob(vocab.attr("blob"));
  const Bytes bounds(vocab.attr("bounds"));
  if (!are_texts(blob.view(), std::as_bytes(std::span<const char>(bounds.view())))) {
    throw std::invalid_argument("the vocabulary is not a list of UTF-8 tokens");
  }
}

inline Strings tokens_of(const py::handle& vocab) {
  check_tokens(vocab);
  return {Bytes(vocab.attr("blob")).view(), items_of<u32>(vocab.attr("bounds"))};
}

// Takes ownership of a result of Python's C API, and throws the pending error if it is null.
inline py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Once Python is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack. Our
// destructors would then free Python objects without the GIL, and crash. So a function of the C API
// that runs Python code or waits for the GIL is called through this, which keeps such a thread
// asleep until the process ends, as Python 3.14 itself does.
auto exit_safely(const auto& call_api) noexcept {
  try {
    return call_api();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

py::object call(py::handle function, const auto&... given) {
  PyObject* arguments[] = {nullptr, given.ptr()...};
  // The spare element in front lets Python prepend `self` without copying the arguments.
  const size_t count = sizeof...(given) | PY_VECTORCALL_ARGUMENTS_OFFSET;
  return checked(exit_safely(
      [&] { return PyObject_Vectorcall(function.ptr(), arguments + 1, count, nullptr); }));
}

// One of the limits in `piecemill.base.limits`. `check` lets that module raise the error.
class Limit {
 public:
  Limit() = default;
  Limit(const char* name, const char* what)
      : most_(limits().attr(name).cast<size_t>()), what_(what) {}
  PIECEMILL_INLINE void check(size_t value) const {
    if (value > most_) [[unlikely]] {
      call(limits().attr("check"), py::str(what_), py::int_(value), py::int_(most_));
    }
  }

 private:
  static py::module_ limits() { return py::module_::import("piecemill.base.limits"); }

  size_t most_ = 0;
  const char* what_ = "";
};

// If `wanted`, releases the GIL while this object lives. At a `checkpoint`, at most every 50 ms, it
// takes the GIL back briefly to run Python's signal handlers, so that Ctrl-C works.
class WithoutGil {
 public:
  explicit WithoutGil(bool wanted = true) {
    if (!wanted) return;
    state_ = PyEval_SaveThread();
    last_poll_ = std::chrono::steady_clock::now();
    poll_ = [this] { check_signals(); };
    scope_.emplace(&poll_);
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (state_ != nullptr) restore();
  }

 private:
  void check_signals() {
    if (std::chrono::steady_clock::now() - last_poll_ < std::chrono::milliseconds(50)) return;
    restore();
    std::exception_ptr raised;
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(py::error_already_set());
    state_ = PyEval_SaveThread();
    last_poll_ = std::chrono::steady_clock::now();
    if (raised) std::rethrow_exception(raised);
  }

  void restore() noexcept {
    exit_safely([this] { PyEval_RestoreThread(state_); });
  }

  PyThreadState* state_ = nullptr;
  Poll poll_;
  std::optional<Interruptible> scope_;
  std::chrono::steady_clock::time_point last_poll_;
};

}  // namespace piecemill
