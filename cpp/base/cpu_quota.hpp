// How many threads a container's CPU quota leaves room for.
#pragma once

#include <string>

#include "base/common.hpp"

namespace piecemill {

// The CPUs of the machine, or fewer under a quota. Affinity is minded at each call instead.
u32 default_threads();

// At most `cpus`, by the control groups that `proc` lists and that are mounted at `groups`.
u32 threads_within_quota(u32 cpus, const std::string& proc, const std::string& groups);

}  // namespace piecemill
