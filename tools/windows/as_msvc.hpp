// Precompiled into every file of the test build, so that Clang takes the branches that are written
// for MSVC, which cannot run on Linux. The system's headers come first and see the real compiler.
#pragma once

// MinGW's <intrin.h> has MSVC's intrinsics. Clang's headers would define some of them again,
// or warn of obsolete ones.
#define __CPUID_H
#define _MM3DNOW_H_INCLUDED
#include <intrin.h>
#define __INTRIN_H

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// MinGW only declares this one.
extern "C" inline unsigned long long __umulh(unsigned long long one, unsigned long long other) {
  unsigned long long high = 0;
  _umul128(one, other, &high);
  return high;
}

#pragma push_macro("__clang__")
#pragma push_macro("__GNUC__")
#undef __clang__
#undef __GNUC__
#define _MSC_VER 1940
#include "base/common.hpp"
#undef _MSC_VER
#pragma pop_macro("__GNUC__")
#pragma pop_macro("__clang__")

#ifndef PIECEMILL_MSVC
#error "base/common.hpp did not take this compiler for MSVC"
#endif
