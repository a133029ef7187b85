// A direct way into the methods of `Tokenizer` whose fixed cost matters most.
//
// A Shortcut wraps such a method in the class, as a decorator does, so subclasses and patches work
// as usual. Each tokenizer has a Recent, which remembers the Encoders that Python's validator gave
// for the last few sets of options. When the same options come again, the Shortcut calls that
// Encoder at once. Everything else, and every call that fails, goes to the method itself.
#include <array>
#include <map>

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
  bool counts = false;
  py::object owner;
  const Encoder* encoder = nullptr;
};

enum class Result : u8 { kList, kArray, kCount };

struct Recent {
  // resolve(paired, options) gives an object with an `encoder`.
  py::object resolve;
  std::array<Remembered, 12> entries;
  size_t next = 0;
};

// pybind11's own classes take too long to call and to unwrap, so these two are plain C types.
struct RecentObject {
  PyObject base;
  Recent* recent;
};

struct Shortcut {
  PyObject base;
  vectorcallfunc call;
  PyObject* method;
  Result result;
};

PyTypeObject* recent_type = nullptr;
PyObject* recent_attribute = nullptr;

// Only values that can never change are remembered.
bool is_constant(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
         PyUnicode_CheckExact(value) || PyFrozenSet_CheckExact(value);
}

bool same(PyObject* one, PyObject* other) {
  return one == other ||
         (Py_TYPE(one) == Py_TYPE(other) && PyObject_RichCompareBool(one, other, Py_EQ) == 1);
}

bool matches(const Remembered& entry, bool paired, bool counts, PyObject* names,
             PyObject* const* values) {
  if (entry.encoder == nullptr || entry.paired != paired || entry.counts != counts) return false;
  if (names == nullptr || !entry.names) return names == entry.names.ptr();
  if (!same(entry.names.ptr(), names)) return false;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(names); ++index) {
    if (!same(entry.values[static_cast<size_t>(index)].ptr(), values[index])) return false;
  }
  return true;
}

const Remembered* find_or_resolve(Recent& recent, bool paired, bool counts, PyObject* names,
                                  PyObject* const* values) {
  for (const Remembered& entry : recent.entries) {
    if (matches(entry, paired, counts, names, values)) return &entry;
  }
  Remembered entry{py::reinterpret_borrow<py::object>(names), {}, paired, counts, {}, nullptr};
  const py::dict options;
  for (Py_ssize_t index = 0; names != nullptr && index < PyTuple_GET_SIZE(names); ++index) {
    const py::handle name = PyTuple_GET_ITEM(names, index);
    const auto spelled = name.cast<std::string_view>();
    if (static_cast<size_t>(index) == kMostOptions || !is_constant(values[index]) ||
        spelled == "pair" || (counts && spelled != "parse_special")) {
      return nullptr;
    }
    options[name] = entry.values[static_cast<size_t>(index)] =
        py::reinterpret_borrow<py::object>(values[index]);
  }
  entry.owner = recent.resolve(paired, options).attr("encoder");
  entry.encoder = &entry.owner.cast<const Encoder&>();
  Remembered& place = recent.entries[recent.next++ % recent.entries.size()];
  std::swap(place, entry);
  return &place;
}

// Returns nothing for a call that only the method can take. The first argument is the tokenizer.
py::object call_encoder(Result result, std::span<PyObject* const> arguments, PyObject* names) {
  const bool counts = result == Result::kCount;
  if (arguments.size() != 2 && (arguments.size() != 3 || counts)) return {};
  const auto held =
      py::reinterpret_steal<py::object>(PyObject_GetAttr(arguments[0], recent_attribute));
  if (!held) PyErr_Clear();
  if (!held || Py_TYPE(held.ptr()) != recent_type) return {};
  const py::handle pair = arguments.size() == 3 ? arguments[2] : Py_None;
  Recent& recent = *reinterpret_cast<RecentObject*>(held.ptr())->recent;
  const Remembered* entry =
      find_or_resolve(recent, !pair.is_none(), counts, names, arguments.data() + arguments.size());
  if (entry == nullptr) return {};
  // Another thread may replace the entry while this one encodes.
  const py::object owner = entry->owner;
  const Encoder& encoder = *entry->encoder;
  if (counts) return encoder.count(arguments[1]);
  return result == Result::kList ? encoder.encode(arguments[1], pair)
                                 : encoder.encode_array(arguments[1], pair);
}

PyObject* call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* names) {
  const Shortcut& shortcut = *reinterpret_cast<Shortcut*>(self);
  const auto given = static_cast<size_t>(PyVectorcall_NARGS(flags));
  try {
    if (py::object result = call_encoder(shortcut.result, {arguments, given}, names))
      return result.release().ptr();
  } catch (py::error_already_set& error) {
    // What a signal handler raised would not come again.
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) {
      error.restore();
      return nullptr;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The method meets the same fault, and explains it.
  }
  return PyObject_Vectorcall(shortcut.method, arguments, flags, names);
}

// It binds to an instance as a function does.
PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
}

// Its name, documentation and signature are the method's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  const auto is = [name](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__call__") || is("__get__")) return PyObject_GenericGetAttr(self, name);
  return PyObject_GetAttr(reinterpret_cast<Shortcut*>(self)->method, name);
}

// Neither is part of a cycle that ever needs collecting: a Shortcut lasts as long as its class, and
// nothing that a Recent holds leads back to its tokenizer.
void deallocate(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  if (type == recent_type) {
    delete reinterpret_cast<RecentObject*>(self)->recent;
  } else {
    Py_DECREF(reinterpret_cast<Shortcut*>(self)->method);
  }
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* make_type(const char* name, size_t size, unsigned flags,
                        std::vector<PyType_Slot> slots) {
  slots.insert(slots.end(), {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}, {}});
  flags |= Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE;
  PyType_Spec spec{name, static_cast<int>(size), 0, flags, slots.data()};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace

void bind_shortcut(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, call), READONLY, nullptr}, {}};
  PyTypeObject* const shortcut_type =
      make_type("piecemill._core.Shortcut", sizeof(Shortcut),
                Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
                {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                 {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                 {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                 {Py_tp_members, members}});
  recent_type = make_type("piecemill._core.Recent", sizeof(RecentObject), 0, {});
  recent_attribute = PyUnicode_InternFromString("_recent");

  module.def(
      "shortcut",
      [shortcut_type](py::object method) {
        const std::map<std::string, Result> results{
            {"encode", Result::kList}, {"encode_array", Result::kArray}, {"count", Result::kCount}};
        const Result result = results.at(method.attr("__name__").cast<std::string>());
        py::object made = checked(PyType_GenericAlloc(shortcut_type, 0));
        auto* const shortcut = reinterpret_cast<Shortcut*>(made.ptr());
        shortcut->call = call;
        shortcut->method = method.release().ptr();
        shortcut->result = result;
        return made;
      },
      "method"_a);
  module.def(
      "recent",
      [](py::object resolve) {
        py::object made = checked(PyType_GenericAlloc(recent_type, 0));
        reinterpret_cast<RecentObject*>(made.ptr())->recent = new Recent{std::move(resolve), {}};
        return made;
      },
      "resolve"_a);
}

}  // namespace piecemill
