#include <stdexcept>
#include <string>

#include "simd/kernels.hpp"
#include "simd/targets.hpp"

#if defined(PIECEMILL_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace piecemill {
namespace {

const Kernels* chosen = &scalar::kKernels;

#ifdef PIECEMILL_X86
bool has_avx2() {
#ifdef _MSC_VER
  int registers[4];
  __cpuid(registers, 1);
  const bool saves_vectors = (registers[2] & (1 << 27)) != 0 && (_xgetbv(0) & 6) == 6;
  __cpuidex(registers, 7, 0);
  constexpr int kAvx2AndBmi = (1 << 5) | (1 << 3) | (1 << 8);
  return saves_vectors && (registers[1] & kAvx2AndBmi) == kAvx2AndBmi;
#else
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#endif
}

// Every CPU with VBMI2 has the other parts that are used.
bool has_avx512() {
#ifdef _MSC_VER
  int registers[4];
  __cpuidex(registers, 7, 0);
  return (_xgetbv(0) & 0xE6) == 0xE6 && (registers[2] & (1 << 6)) != 0;
#else
  return __builtin_cpu_supports("avx512vbmi2");
#endif
}
#endif

}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable{&scalar::kKernels};
#ifdef PIECEMILL_X86
  if (has_avx2()) usable.push_back(&avx2::kKernels);
  if (has_avx2() && has_avx512()) usable.push_back(&avx512::kKernels);
#endif
#ifdef PIECEMILL_ARM
  usable.push_back(&neon::kKernels);
#endif
  return usable;
}

const Kernels& kernels() { return *chosen; }

void choose_kernels(std::string_view name) {
  const auto usable = usable_kernels();
  std::string names;
  for (const Kernels* candidate : usable) {
    if (candidate->name == name || (name.empty() && candidate == usable.back())) {
      chosen = candidate;
      return;
    }
    names += (names.empty() ? "" : ", ") + std::string(candidate->name);
  }
  throw std::invalid_argument("PIECEMILL_SIMD is '" + std::string(name) + "', but this CPU has " +
                              names);
}

}  // namespace piecemill
