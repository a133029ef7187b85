// Every list of ids holds the same ints, which are never freed.
//
// They lie in one array in the order of their values, as Python's own small ints do. An int's
// address then follows from its id, so a list costs one wait for memory where a table of pointers
// cost two in a row. That is a tenth of a short call, and new ints for each list cost still more.
#include "python/ints.hpp"

#include <atomic>
#include <mutex>

namespace piecemill {
namespace {

// Python keeps one object for each of its smallest values, so these come from Python.
constexpr u32 kFromPython = 1025;
// Larger ids get new ints. The others have one digit, and take up to 16 MB.
constexpr u32 kShared = std::min<u32>(1U << 19, PyLong_BASE);
constexpr u32 kFilledAtOnce = 4096;
// A process that lists only a few ids is spared filling megabytes for them.
constexpr size_t kMadeBeforeFilling = 4096;

class SharedInts {
 public:
  SharedInts() {
    for (u32 id = 0; id <= kFromPython; ++id)
      from_python_[id] = immortal(checked(PyLong_FromLong(static_cast<long>(id))));
  }

  // The ids below this have their ints.
  u32 ready() const { return ready_.load(std::memory_order_acquire); }

  PIECEMILL_INLINE PyObject* at(u32 id) const {
    // Indexed, since a branch would mispredict.
    PyObject* const choices[] = {reinterpret_cast<PyObject*>(&array_[id]),
                                 from_python_[std::min(id, kFromPython)]};
    return choices[size_t{id < kFromPython}];
  }

  void ask_for(u32 id) const { prefetch(&array_[std::min(id, kShared)]); }

  bool is_worth_filling() {
    return made_.fetch_add(1, std::memory_order_relaxed) >= kMadeBeforeFilling;
  }

  // Each starts as a copy of a real int, with the one reference that keeps it from being freed.
  // Nothing here runs Python, so a thread that waits for the lock holds up nobody for long.
  void fill_past(u32 id) {
    const std::scoped_lock lock(filling_);
    const u32 end = std::min(id + kFilledAtOnce, kShared);
    for (u32 next = ready(); next < end; ++next) {
      auto* const bytes = reinterpret_cast<u8*>(&array_[next]);
      const auto value = static_cast<digit>(next);
      std::memcpy(bytes, from_python_[kFromPython], kDigitOffset);
      std::memcpy(bytes + kDigitOffset, &value, sizeof value);
    }
    if (end > ready()) ready_.store(end, std::memory_order_release);
  }

 private:
#if PY_VERSION_HEX >= 0x030C0000
  static constexpr size_t kDigitOffset = offsetof(PyLongObject, long_value.ob_digit);
#else
  static constexpr size_t kDigitOffset = offsetof(PyLongObject, ob_digit);
#endif

  Table<PyLongObject> array_{kShared, Use::kDense};
  std::atomic<u32> ready_{kFromPython};
  std::atomic<size_t> made_{0};
  std::mutex filling_;
  // The last is in no list: it is the one that is copied.
  std::array<PyObject*, kFromPython + 1> from_python_{};
};

SharedInts* shared = nullptr;

}  // namespace

void bind_ints() {
  if (shared == nullptr) shared = new SharedInts;
}

py::object list_of(std::span<const i32> ids) {
  SharedInts& ints = *shared;
  // The first of these loads overlap with making the list.
  constexpr size_t kAhead = 64;
  for (const i32 id : ids.first(std::min(ids.size(), kAhead))) ints.ask_for(static_cast<u32>(id));
  py::object list = checked(PyList_New(std::ssize(ids)));
  PyObject** item = reinterpret_cast<PyListObject*>(list.ptr())->ob_item;
  u32 ready = ints.ready();
  for (size_t at = 0; at < ids.size(); ++at) {
    if (at + kAhead < ids.size()) ints.ask_for(static_cast<u32>(ids[at + kAhead]));
    const i32 value = ids[at];
    const auto id = static_cast<u32>(value);
    if (id >= ready) [[unlikely]] {
      if (id >= kShared || !ints.is_worth_filling()) {
        *item++ = checked(PyLong_FromLong(value)).release().ptr();
        continue;
      }
      ints.fill_past(id);
      ready = ints.ready();
    }
    *item++ = Py_NewRef(ints.at(id));
  }
  return list;
}

}  // namespace piecemill
