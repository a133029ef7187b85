// A direct way into the three calls whose fixed cost matters most.
//
// A Shortcut stands in for a method of one Tokenizer. It remembers which Encoder Python's
// validator gave for the last few sets of options, and calls that at once when the same options
// come again. Everything else, and every call that fails, goes to the method itself.
#include <array>

#include "python/encoder.hpp"

// After Python.h.
#include <structmember.h>

namespace piecemill {
namespace {

constexpr size_t kMostOptions = 7;

struct Remembered {
  py::object names;
  std::array<py::object, kMostOptions> values;
  bool paired = false;
  py::object owner;
  const Encoder* encoder = nullptr;
};

struct State {
  enum Kind : u8 { kList, kArray, kCount } kind;
  // resolve(paired, options) gives a tuple that starts with the Encoder.
  py::object resolve, method;
  std::array<Remembered, 8> recent;
  size_t next = 0;
};

struct Shortcut {
  PyObject base;
  vectorcallfunc call;
  State* state;
};

State& state_of(PyObject* self) { return *reinterpret_cast<Shortcut*>(self)->state; }

// Only values that can never change are remembered.
bool is_constant(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyUnicode_CheckExact(value) || PyFrozenSet_CheckExact(value);
}

bool same(PyObject* one, PyObject* other) {
  return one == other ||
         (Py_TYPE(one) == Py_TYPE(other) && PyObject_RichCompareBool(one, other, Py_EQ) == 1);
}

bool matches(const Remembered& entry, bool paired, PyObject* names, PyObject* const* values) {
  if (entry.encoder == nullptr || entry.paired != paired) return false;
  if (names == nullptr || !entry.names) return names == entry.names.ptr();
  if (!same(entry.names.ptr(), names)) return false;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(names); ++index) {
    if (!same(entry.values[static_cast<size_t>(index)].ptr(), values[index])) return false;
  }
  return true;
}

const Remembered* find_or_resolve(State& state, bool paired, PyObject* names,
                                  PyObject* const* values) {
  for (const Remembered& entry : state.recent) {
    if (matches(entry, paired, names, values)) return &entry;
  }
  Remembered entry{py::reinterpret_borrow<py::object>(names), {}, paired, {}, nullptr};
  const py::dict options;
  for (Py_ssize_t index = 0; names != nullptr && index < PyTuple_GET_SIZE(names); ++index) {
    const py::handle name = PyTuple_GET_ITEM(names, index);
    const auto spelled = name.cast<std::string_view>();
    if (static_cast<size_t>(index) == kMostOptions || !is_constant(values[index]) ||
        spelled == "pair" || (state.kind == State::kCount && spelled != "parse_special")) {
      return nullptr;
    }
    options[name] = entry.values[static_cast<size_t>(index)] =
        py::reinterpret_borrow<py::object>(values[index]);
  }
  entry.owner = state.resolve(paired, options)[py::int_(0)];
  entry.encoder = &entry.owner.cast<const Encoder&>();
  Remembered& place = state.recent[state.next++ % state.recent.size()];
  std::swap(place, entry);
  return &place;
}

PyObject* call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* names) {
  State& state = state_of(self);
  const Py_ssize_t given = PyVectorcall_NARGS(flags);
  try {
    const bool fits = given == 1 || (given == 2 && state.kind != State::kCount);
    const py::handle pair = given == 2 ? arguments[1] : Py_None;
    if (const Remembered* entry =
            fits ? find_or_resolve(state, !pair.is_none(), names, arguments + given) : nullptr) {
      // Another thread may replace the entry while this one encodes.
      const py::object owner = entry->owner;
      const Encoder& encoder = *entry->encoder;
      if (state.kind == State::kList) return encoder.encode(arguments[0], pair).release().ptr();
      if (state.kind == State::kArray)
        return encoder.encode_array(arguments[0], pair).release().ptr();
      return encoder.count(arguments[0]).release().ptr();
    }
  } catch (py::error_already_set& error) {
    // What a signal handler raised would not come again.
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) {
      error.restore();
      return nullptr;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The method meets the same fault, and explains it.
  }
  return PyObject_Vectorcall(state.method.ptr(), arguments, flags, names);
}

// Its name, documentation and signature are the method's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* const method = state_of(self).method.ptr();
  if (PyUnicode_CompareWithASCIIString(name, "__call__") == 0)
    return PyObject_GenericGetAttr(self, name);
  return PyObject_GetAttr(method, name);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (const State* state = reinterpret_cast<Shortcut*>(self)->state) {
    Py_VISIT(state->resolve.ptr());
    Py_VISIT(state->method.ptr());
  }
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  delete reinterpret_cast<Shortcut*>(self)->state;
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

void bind_shortcut(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, call), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec{"piecemill._core.Shortcut", sizeof(Shortcut), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                   slots};
  auto* const type =
      reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
  module.def("shortcut", [type](std::string_view name, py::object resolve, py::object method) {
    py::object made = checked(PyType_GenericAlloc(type, 0));
    State::Kind kind = name == "encode" ? State::kList : State::kCount;
    if (name == "encode_array") kind = State::kArray;
    auto* const shortcut = reinterpret_cast<Shortcut*>(made.ptr());
    shortcut->state = new State{kind, std::move(resolve), std::move(method), {}};
    shortcut->call = call;
    return made;
  });
}

}  // namespace piecemill
