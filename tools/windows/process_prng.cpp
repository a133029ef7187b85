// Wine 8 lacks bcryptprimitives.dll, from which Rust wheels like `tokenizers` import ProcessPrng.
#include <cstddef>

// RtlGenRandom, under the name by which advapi32.dll exports it.
extern "C" unsigned char SystemFunction036(void* data, unsigned long size);

extern "C" __declspec(dllexport) int ProcessPrng(void* data, std::size_t size) {
  return SystemFunction036(data, static_cast<unsigned long>(size));
}
