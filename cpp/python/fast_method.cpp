// Fast paths into the methods that are called so often that Python's own overhead would dominate.
//
// A FastMethod wraps a method of `Tokenizer`, as a decorator does, so subclasses and patches work
// as usual. Each tokenizer has a RecentCalls, which remembers the PreparedCall that Python made for
// each of the last few sets of options. When the same options come again, the FastMethod runs that
// call without entering Python. Any other call, and every call that fails, goes to the wrapped
// method, which has the rules and the error messages.
#include <array>

#include "python/box.hpp"
#include "python/ints.hpp"
#include "python/prepared_call.hpp"
#include "python/stream.hpp"

// After Python.h.
#include <structmember.h>

namespace piecemill {
namespace {

// A call that passes more keywords than this takes the Python path. `Tokenizer.__call__` has 13.
constexpr size_t kMostOptions = 13;
constexpr size_t kRemembered = 16;

// The slot `_state` of a Python class, which holds the core's part of each instance.
class StateSlot {
 public:
  StateSlot() = default;
  explicit StateSlot(py::handle owner) {
    const py::object slot = owner.attr("_state");
    if (Py_TYPE(slot.ptr()) != &PyMemberDescr_Type)
      throw py::type_error("_state must be in __slots__");
    offset_ = reinterpret_cast<PyMemberDescrObject*>(slot.ptr())->d_member->offset;
    owner_ = reinterpret_cast<PyTypeObject*>(Py_NewRef(PyDescr_TYPE(slot.ptr())));
  }

  bool is_set() const { return owner_ != nullptr; }

  // Returns a borrowed reference, or null. Borrowing is safe because the slot is set only once.
  PIECEMILL_INLINE PyObject* of(PyObject* instance) const {
    if (owner_ == nullptr || PyObject_TypeCheck(instance, owner_) == 0) return nullptr;
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(instance) + offset_);
  }

 private:
  PyTypeObject* owner_ = nullptr;
  Py_ssize_t offset_ = 0;
};

struct FastMethod {
  // This must come first, where `__vectorcalloffset__` tells Python to look.
  vectorcallfunc enter;
  py::object method;
  // prepare(runtime, paired, **options) gives a PreparedCall, or None if there is no fast path.
  py::object prepare;
  // How many positional parameters follow `self`, and their defaults.
  size_t positional;
  std::array<py::object, 2> defaults;
  StateSlot state;
};

// A call's keyword arguments, and what else decides which PreparedCall it needs.
struct Options {
  const FastMethod* fast;
  bool paired;
  size_t count;
  PyObject* name_tuple;
  PyObject* const* names;
  PyObject* const* values;
};

struct Remembered {
  const FastMethod* fast = nullptr;
  bool paired = false;
  size_t count = 0;
  // Null if these options have no fast path.
  const PreparedCall* call = nullptr;
  std::array<std::pair<py::object, py::object>, kMostOptions> options;
  py::object owner;

  PIECEMILL_INLINE bool matches(const Options& given, const auto& same) const {
    if (fast != given.fast || paired != given.paired || count != given.count) return false;
    for (size_t at = 0; at < count; ++at) {
      const auto& [name, value] = options[at];
      if (!same(name.ptr(), given.names[at]) || !same(value.ptr(), given.values[at])) return false;
    }
    return true;
  }
};

// The remembered calls. A thread borrows a Memory for a whole call, so it needs no lock.
struct Memory {
  std::array<Remembered, kRemembered> entries;
  size_t next = 0;
};

struct RecentCalls {
  py::object runtime;
  ObjectPool<Memory> memories;
};

// An option is remembered only if its value cannot change. A type is a NumPy scalar type, given as
// a dtype. A set is remembered as a frozen copy.
bool can_remember(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyUnicode_CheckExact(value) || PyAnySet_CheckExact(value) || PyType_CheckExact(value);
}

bool equal(PyObject* one, PyObject* other) {
  if (one == other) return true;
  const bool are_sets = PyAnySet_CheckExact(one) && PyAnySet_CheckExact(other);
  if (Py_TYPE(one) != Py_TYPE(other) && !are_sets) return false;
  if (const i64 value = small_value(one); value != kNotSmall) return value == small_value(other);
  const int result = PyObject_RichCompareBool(one, other, Py_EQ);
  if (result < 0) throw py::error_already_set();
  return result == 1;
}

const PreparedCall* find_or_prepare(const RecentCalls& recent, Memory& memory,
                                    const Options& given) {
  if (given.count > kMostOptions ||
      !std::all_of(given.values, given.values + given.count, can_remember))
    return nullptr;
  for (const Remembered& entry : memory.entries) {
    if (entry.matches(given, equal)) return entry.call;
  }
  Remembered entry{given.fast, given.paired, given.count, nullptr, {}, {}};
  std::array<PyObject*, 2 + kMostOptions> arguments{recent.runtime.ptr(),
                                                    given.paired ? Py_True : Py_False};
  for (size_t at = 0; at < given.count; ++at) {
    PyObject* const value = given.values[at];
    entry.options[at] = {new_reference(given.names[at]), PyAnySet_CheckExact(value)
                                                             ? checked(PyFrozenSet_New(value))
                                                             : new_reference(value)};
    arguments[2 + at] = entry.options[at].second.ptr();
  }
  entry.owner = checked(exit_safely([&] {
    return PyObject_Vectorcall(given.fast->prepare.ptr(), arguments.data(), 2, given.name_tuple);
  }));
  entry.call = entry.owner.cast<const PreparedCall*>();
  return (memory.entries[memory.next++ % kRemembered] = std::move(entry)).call;
}

// Returns a null object if the call must go to the wrapped method. `given` starts with `self`.
PIECEMILL_INLINE py::object run_call(const FastMethod& fast, std::span<PyObject* const> given,
                                     PyObject* names) {
  if (given.empty() || given.size() > fast.positional + 1) return {};
  PyObject* const state = fast.state.of(given[0]);
  const py::handle first = given.size() > 1 ? given[1] : fast.defaults[0].ptr();
  const py::handle second = given.size() > 2 ? given[2] : fast.defaults[1].ptr();
  if (!Box<RecentCalls>::is(state) || !first) return {};
  Options options{&fast, !second.is_none(), 0, names, nullptr, given.data() + given.size()};
  if (names != nullptr) {
    options.count = static_cast<size_t>(PyTuple_GET_SIZE(names));
    options.names = reinterpret_cast<PyTupleObject*>(names)->ob_item;
  }
  RecentCalls& recent = Box<RecentCalls>::open(state);
  const auto memory = recent.memories.borrow_own();
  // A call site nearly always passes the same objects as last time, so compare addresses first.
  const auto identical = [&](const Remembered& entry) {
    return entry.matches(options, std::equal_to());
  };
  const auto found = std::ranges::find_if(memory->entries, identical);
  const PreparedCall* const call = found != memory->entries.end()
                                       ? found->call
                                       : find_or_prepare(recent, *memory.get(), options);
  return call != nullptr ? call->run(first, second) : py::object();
}

// Tries the fast path `run`. If that returns a null object or fails, calls the Python method.
PIECEMILL_INLINE PyObject* fast_or_slow(const auto& run, const auto& call_method) {
  try {
    if (py::object result = run()) return result.release().ptr();
  } catch (py::error_already_set& error) {
    // Other errors, such as KeyboardInterrupt, would not be raised again by the method.
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError) &&
        !error.matches(PyExc_KeyError)) {
      error.restore();
      return nullptr;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The Python method will hit the same error, and report it with a better message.
  }
  return call_method();
}

PyObject* enter(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* names) {
  const FastMethod& fast = Box<FastMethod>::open(self);
  const auto given = static_cast<size_t>(PyVectorcall_NARGS(flags));
  return fast_or_slow(
      [&] { return run_call(fast, {arguments, given}, names); },
      [&] { return PyObject_Vectorcall(fast.method.ptr(), arguments, flags, names); });
}

// `__get__`: it binds to an instance as a function does.
PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
}

// Forwards `__name__`, the signature and other attributes to the wrapped method.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  const auto is = [name](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__call__") || is("__get__")) return PyObject_GenericGetAttr(self, name);
  return PyObject_GetAttr(Box<FastMethod>::open(self).method.ptr(), name);
}

// `help` looks for `__doc__` on the type, without going through `get_attribute`.
PyObject* get_doc(PyObject* self, void* /*closure*/) {
  return PyObject_GetAttrString(Box<FastMethod>::open(self).method.ptr(), "__doc__");
}

py::object make_fast_method(py::object method, py::object prepare, size_t positional,
                            const py::tuple& defaults) {
  FastMethod fast{enter,      std::move(method),          std::move(prepare),
                  positional, {py::object(), py::none()}, {}};
  size_t at = positional - defaults.size();
  for (const py::handle value : defaults) fast.defaults.at(at++) = new_reference(value);
  // Remembered entries identify a FastMethod by its address, so it must never be freed.
  return new_reference(immortal(Box<FastMethod>::make(std::move(fast))));
}

// One step of a stream is so short that even the way Python calls it matters, and Python calls
// built-in methods fastest. A built-in method cannot carry data, so `step` uses these globals.
StateSlot stream_state;
PyObject* python_step = nullptr;

PyObject* step_slowly(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                      PyObject* names) {
  const bool is_one_id = count == 1 && names == nullptr;
  return fast_or_slow(
      [&] { return is_one_id ? try_step(stream_state.of(self), arguments[0]) : py::object(); },
      [&]() -> PyObject* {
        const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(python_step, self));
        if (!bound) return nullptr;
        return PyObject_Vectorcall(bound.ptr(), arguments, static_cast<size_t>(count), names);
      });
}

PyObject* step(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  if (count == 1 && names == nullptr) {
    if (PyObject* const text = known_step(stream_state.of(self), arguments[0]))
      return Py_NewRef(text);
  }
  return step_slowly(self, arguments, count, names);
}

py::object make_fast_step(const py::type& owner, py::object method) {
  // If Python loads the class's module again, the new class keeps its plain method.
  if (python_step != nullptr) return method;
  // Python reads a built-in's signature from the head of its docstring.
  static const std::string doc =
      "step($self, /, id)\n--\n\n" + std::string(py::str(method.attr("__doc__")));
  static PyMethodDef definition{"step",
                                reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(step)),
                                METH_FASTCALL | METH_KEYWORDS, doc.c_str()};
  stream_state = StateSlot(owner);
  python_step = method.release().ptr();
  return checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(owner.ptr()), &definition));
}

// `__set_name__`, by which Python tells a descriptor which class it is in.
PyObject* set_owner(PyObject* self, PyObject* arguments) {
  StateSlot& state = Box<FastMethod>::open(self).state;
  try {
    if (!state.is_set()) state = StateSlot(new_reference(arguments)[py::int_(0)]);
    Py_RETURN_NONE;
  } catch (const std::exception& error) {
    return PyErr_Format(PyExc_TypeError, "%s", error.what());
  }
}

}  // namespace

void bind_fast_methods(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, Box<FastMethod>::kOffset, READONLY, nullptr}, {}};
  static PyMethodDef methods[] = {{"__set_name__", set_owner, METH_VARARGS, nullptr}, {}};
  static PyGetSetDef properties[] = {{"__doc__", get_doc, nullptr, nullptr, nullptr}, {}};
  Box<FastMethod>::define(
      "piecemill._core.FastMethod",
      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
      {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
       {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
       {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
       {Py_tp_getset, properties},
       {Py_tp_members, members},
       {Py_tp_methods, methods}});
  Box<RecentCalls>::define("piecemill._core.RecentCalls");
  module.def("fast_method", make_fast_method, "method"_a, "prepare"_a, "positional"_a,
             "defaults"_a);
  module.def("fast_step", make_fast_step, "owner"_a, "method"_a);
  module.def(
      "recent_calls",
      [](py::object runtime) {
        return Box<RecentCalls>::make({std::move(runtime), ObjectPool<Memory>(allowed_cpus())});
      },
      "runtime"_a);
}

}  // namespace piecemill
