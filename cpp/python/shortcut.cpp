// A direct way into the methods whose fixed cost matters most.
//
// A Shortcut wraps such a method in its class, as a decorator does, so subclasses and patches work
// as usual. It finds the core's state in the instance's slot `_state`. A tokenizer has a Recent
// there, which remembers the Calls that Python's validator gave for the last few sets of options.
// When the same options come again, the Shortcut runs that Call at once. A stream has the core's
// stream there. Everything else, and every call that fails, goes to the method itself.
#include <array>

#include "python/box.hpp"
#include "python/calls.hpp"
#include "python/ints.hpp"
#include "python/stream.hpp"

// After Python.h.
#include <structmember.h>

namespace piecemill {
namespace {

constexpr size_t kMostOptions = 10;
constexpr size_t kRemembered = 16;

struct Shortcut {
  // First, where Python is told to find it.
  vectorcallfunc enter;
  py::object method;
  // The names of the positional parameters, with `self`, and the defaults of the two after it.
  py::tuple positional;
  std::array<py::object, 2> defaults;
  // The class that has the method, and where its instances have their slot.
  PyTypeObject* owner = nullptr;
  Py_ssize_t slot = 0;

  // Borrowed, as the slot is set once, before the instance is used. It may be null.
  PIECEMILL_INLINE PyObject* state_of(PyObject* instance) const {
    if (owner == nullptr || PyObject_TypeCheck(instance, owner) == 0) return nullptr;
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(instance) + slot);
  }
};

// What a call has besides its texts or ids.
struct Options {
  const Shortcut* shortcut;
  bool paired;
  size_t count;
  PyObject* name_tuple;
  PyObject* const* names;
  PyObject* const* values;
};

struct Remembered {
  const Shortcut* shortcut = nullptr;
  bool paired = false;
  size_t count = 0;
  // Null if only the method can take these options.
  const Call* call = nullptr;
  std::array<std::pair<py::object, py::object>, kMostOptions> options;
  py::object owner;

  PIECEMILL_INLINE bool matches(const Options& given, const auto& same) const {
    if (shortcut != given.shortcut || paired != given.paired || count != given.count) return false;
    for (size_t at = 0; at < count; ++at) {
      const auto& [name, value] = options[at];
      if (!same(name.ptr(), given.names[at]) || !same(value.ptr(), given.values[at])) return false;
    }
    return true;
  }
};

// A call has one of these to itself until it returns, so nothing in it needs a lock or a reference.
struct Memory {
  std::array<Remembered, kRemembered> entries;
  size_t next = 0;
};

struct Recent {
  // prepare(method, paired, **options) gives a Call or None.
  py::object prepare;
  Seats<Memory> memories;
};

// Only values that can never change are remembered. The types are NumPy's scalars, as dtypes.
bool is_constant(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyUnicode_CheckExact(value) || PyFrozenSet_CheckExact(value) || PyType_CheckExact(value);
}

bool equal(PyObject* one, PyObject* other) {
  if (one == other) return true;
  if (Py_TYPE(one) != Py_TYPE(other)) return false;
  if (const i64 value = small_value(one); value != kNotSmall) return value == small_value(other);
  const int result = PyObject_RichCompareBool(one, other, Py_EQ);
  if (result < 0) throw py::error_already_set();
  return result == 1;
}

// Whether all are constants, and none is a text or ids that were passed by name.
bool can_remember(const Options& given) {
  if (given.count > kMostOptions) return false;
  for (size_t at = 0; at < given.count; ++at) {
    if (!is_constant(given.values[at])) return false;
    for (const py::handle name : given.shortcut->positional) {
      if (equal(name.ptr(), given.names[at])) return false;
    }
  }
  return true;
}

const Call* find_or_prepare(const Recent& recent, Memory& memory, const Options& given) {
  if (!can_remember(given)) return nullptr;
  for (const Remembered& entry : memory.entries) {
    if (entry.matches(given, equal)) return entry.call;
  }
  Remembered entry{given.shortcut, given.paired, given.count, nullptr, {}, {}};
  std::array<PyObject*, 2 + kMostOptions> arguments{given.shortcut->method.ptr(),
                                                    given.paired ? Py_True : Py_False};
  for (size_t at = 0; at < given.count; ++at) {
    arguments[2 + at] = given.values[at];
    entry.options[at] = {kept(given.names[at]), kept(given.values[at])};
  }
  entry.owner =
      checked(PyObject_Vectorcall(recent.prepare.ptr(), arguments.data(), 2, given.name_tuple));
  entry.call = entry.owner.cast<const Call*>();
  return (memory.entries[memory.next++ % kRemembered] = std::move(entry)).call;
}

// These two return nothing for a call that only the method can take. `given` starts with `self`.

PIECEMILL_INLINE py::object run_call(const Shortcut& shortcut, std::span<PyObject* const> given,
                                     PyObject* names) {
  if (given.empty() || std::cmp_greater(given.size(), Py_SIZE(shortcut.positional.ptr())))
    return {};
  PyObject* const state = shortcut.state_of(given[0]);
  const py::handle first = given.size() > 1 ? given[1] : shortcut.defaults[0].ptr();
  const py::handle second = given.size() > 2 ? given[2] : shortcut.defaults[1].ptr();
  if (!Box<Recent>::is(state) || !first) return {};
  Options options{&shortcut, !second.is_none(), 0, names, nullptr, given.data() + given.size()};
  if (names != nullptr) {
    options.count = static_cast<size_t>(PyTuple_GET_SIZE(names));
    options.names = reinterpret_cast<PyTupleObject*>(names)->ob_item;
  }
  Recent& recent = Box<Recent>::open(state);
  const auto memory = recent.memories.borrow_own();
  // A line of code nearly always passes the very same objects as the last time.
  const auto identical = [&](const Remembered& entry) {
    return entry.matches(options, std::equal_to());
  };
  const auto found = std::ranges::find_if(memory->entries, identical);
  const Call* const call = found != memory->entries.end()
                               ? found->call
                               : find_or_prepare(recent, *memory.get(), options);
  return call != nullptr ? call->run(first, second) : py::object();
}

PIECEMILL_INLINE py::object run_step(const Shortcut& shortcut, std::span<PyObject* const> given,
                                     PyObject* names) {
  if (given.size() != 2 || names != nullptr) return {};
  return try_step(shortcut.state_of(given[0]), given[1]);
}

template <auto kRun>
PyObject* enter(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* names) {
  const Shortcut& shortcut = Box<Shortcut>::open(self);
  const auto given = static_cast<size_t>(PyVectorcall_NARGS(flags));
  try {
    if (py::object result = kRun(shortcut, {arguments, given}, names))
      return result.release().ptr();
  } catch (py::error_already_set& error) {
    // What a signal handler raised would not come again.
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError) &&
        !error.matches(PyExc_KeyError)) {
      error.restore();
      return nullptr;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The method meets the same fault, and explains it.
  }
  return PyObject_Vectorcall(shortcut.method.ptr(), arguments, flags, names);
}

// A step is so short that the way Python calls it matters, and it is quickest with built-in
// methods. So the Shortcut of `DecodeStream.step` puts one in its own place, and is found from
// here.
PyObject* step_shortcut = nullptr;

PyObject* step_with_care(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* names) {
  if (count == 1 && names == nullptr) {
    PyObject* const both[] = {self, arguments[0]};
    return enter<run_step>(step_shortcut, both, 2, nullptr);
  }
  const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(step_shortcut, self));
  return bound ? PyObject_Vectorcall(bound.ptr(), arguments, static_cast<size_t>(count), names)
               : nullptr;
}

PyObject* step(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  if (count == 1 && names == nullptr) {
    PyObject* const state = Box<Shortcut>::open(step_shortcut).state_of(self);
    if (PyObject* const text = known_step(state, arguments[0])) return Py_NewRef(text);
  }
  return step_with_care(self, arguments, count, names);
}

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

void become_built_in(PyObject* self) {
  const Shortcut& shortcut = Box<Shortcut>::open(self);
  // Python reads a built-in's signature from the head of its documentation.
  static const std::string documentation =
      "step($self, /, id)\n--\n\n" + std::string(py::str(shortcut.method.attr("__doc__")));
  static PyMethodDef method{"step", as_method(step), METH_FASTCALL | METH_KEYWORDS,
                            documentation.c_str()};
  step_shortcut = self;
  py::setattr(reinterpret_cast<PyObject*>(shortcut.owner), "step",
              checked(PyDescr_NewMethod(shortcut.owner, &method)));
}

// It binds to an instance as a function does.
PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
}

// `__set_name__`, by which Python tells it its class.
PyObject* find_slot(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  Shortcut& shortcut = Box<Shortcut>::open(self);
  if (shortcut.owner != nullptr || count == 0) Py_RETURN_NONE;
  const auto slot =
      py::reinterpret_steal<py::object>(PyObject_GetAttrString(arguments[0], "_state"));
  if (!slot) return nullptr;
  if (Py_TYPE(slot.ptr()) != &PyMemberDescr_Type)
    return PyErr_Format(PyExc_TypeError, "_state must be in __slots__");
  shortcut.slot = reinterpret_cast<PyMemberDescrObject*>(slot.ptr())->d_member->offset;
  shortcut.owner = PyDescr_TYPE(slot.ptr());
  Py_INCREF(shortcut.owner);
  try {
    // If its module is loaded again, the new class just keeps its Shortcut.
    if (shortcut.enter == enter<run_step> && step_shortcut == nullptr) become_built_in(self);
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
  Py_RETURN_NONE;
}

// Its name, documentation and signature are the method's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  const auto is = [name](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__call__") || is("__get__")) return PyObject_GenericGetAttr(self, name);
  return PyObject_GetAttr(Box<Shortcut>::open(self).method.ptr(), name);
}

py::object make_shortcut(const py::object& method) {
  const py::object code = method.attr("__code__");
  const auto count = code.attr("co_argcount").cast<Py_ssize_t>();
  const bool steps = method.attr("__name__").cast<std::string>() == "step";
  Shortcut shortcut{steps ? enter<run_step> : enter<run_call>,
                    method,
                    code.attr("co_varnames")[py::slice(0, count, 1)],
                    {py::object(), py::none()}};
  if (const py::object defaults = method.attr("__defaults__"); !defaults.is_none()) {
    size_t at = static_cast<size_t>(count) - 1 - py::len(defaults);
    for (const py::handle value : defaults) shortcut.defaults.at(at++) = kept(value);
  }
  // A Remembered knows it by its address, so it is never freed.
  return kept(immortal(Box<Shortcut>::make(std::move(shortcut))));
}

}  // namespace

void bind_shortcut(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, Box<Shortcut>::kOffset, READONLY, nullptr}, {}};
  static PyMethodDef methods[] = {{"__set_name__", as_method(find_slot), METH_FASTCALL, nullptr},
                                  {}};
  Box<Shortcut>::define(
      "piecemill._core.Shortcut",
      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
      {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
       {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
       {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
       {Py_tp_members, members},
       {Py_tp_methods, methods}});
  Box<Recent>::define("piecemill._core.Recent");
  module.def("shortcut", make_shortcut, "method"_a);
  module.def(
      "recent",
      [](py::object prepare) {
        return Box<Recent>::make({std::move(prepare), Seats<Memory>(allowed_cpus())});
      },
      "prepare"_a);
}

}  // namespace piecemill
