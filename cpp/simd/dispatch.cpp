// Detects which instruction sets the CPU supports, and selects the kernels to use.
#include <stdexcept>
#include <string>

#include "simd/kernels.hpp"
#include "simd/targets.hpp"

#if defined(PIECEMILL_X86) && defined(_WIN32)
#include <intrin.h>
#endif

namespace piecemill {
namespace {

const Kernels* chosen = &scalar::kKernels;

// On Windows every compiler asks the CPU directly. MSVC has no `__builtin_cpu_supports`, and with
// some other toolchains it finds nothing, which would silently leave only the scalar kernels.
#if defined(PIECEMILL_X86) && defined(_WIN32)
struct Cpuid {
  int eax, ebx, ecx, edx;
};

Cpuid cpuid(int leaf) {
  int registers[4];
  __cpuidex(registers, leaf, 0);
  return std::bit_cast<Cpuid>(registers);
}

// Whether the system saves these groups of registers when it switches threads.
#ifdef __GNUC__
[[gnu::target("xsave")]]
#endif
bool system_saves(u64 groups) {
  constexpr int kHasXgetbv = 1 << 27;
  return (cpuid(1).ecx & kHasXgetbv) != 0 && (_xgetbv(0) & groups) == groups;
}

bool has_avx2() {
  constexpr int kAvx2AndBmi = (1 << 5) | (1 << 3) | (1 << 8);
  return cpuid(0).eax >= 7 && system_saves(0x06) && (cpuid(7).ebx & kAvx2AndBmi) == kAvx2AndBmi;
}

bool has_vbmi2() { return system_saves(0xE6) && (cpuid(7).ecx & (1 << 6)) != 0; }
#elif defined(PIECEMILL_X86)
bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

bool has_vbmi2() { return __builtin_cpu_supports("avx512vbmi2"); }
#endif

}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable{&scalar::kKernels};
#ifdef PIECEMILL_X86
  if (has_avx2()) usable.push_back(&avx2::kKernels);
  // Every CPU with VBMI2 has the other parts of AVX-512 that are used.
  if (has_avx2() && has_vbmi2()) usable.push_back(&avx512::kKernels);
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
