// Shows ThreadSanitizer the locks of a Python that was built without it. `tools/test-free-threaded`
// links this into the core, with `--wrap` for each of these functions.
#include <Python.h>
#include <sanitizer/tsan_interface.h>

extern "C" {

void __real_PyMutex_Lock(PyMutex* mutex);
void __real_PyMutex_Unlock(PyMutex* mutex);
void __real_PyCriticalSection_Begin(PyCriticalSection* section, PyObject* object);
void __real_PyCriticalSection_End(PyCriticalSection* section);

void __wrap_PyMutex_Lock(PyMutex* mutex) {
  __real_PyMutex_Lock(mutex);
  __tsan_acquire(mutex);
}

void __wrap_PyMutex_Unlock(PyMutex* mutex) {
  __tsan_release(mutex);
  __real_PyMutex_Unlock(mutex);
}

void __wrap_PyCriticalSection_Begin(PyCriticalSection* section, PyObject* object) {
  __real_PyCriticalSection_Begin(section, object);
  __tsan_acquire(&object->ob_mutex);
}

void __wrap_PyCriticalSection_End(PyCriticalSection* section) {
  if (section->_cs_mutex != nullptr) __tsan_release(section->_cs_mutex);
  __real_PyCriticalSection_End(section);
}
}
