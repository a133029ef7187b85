// How many threads a container's CPU quota leaves room for.
#pragma once

#include <string>

#include "base/common.hpp"

namespace piecemill {

// The number of CPUs in the machine, or fewer under a cgroup quota. CPU affinity is not considered
// here, because each call checks it with `allowed_cpus`.
u32 default_threads();

// Lowers `cpus` to the process's cgroup quota. `proc` is the process's folder in /proc, and
// `groups` is where cgroups are mounted.
u32 threads_within_quota(u32 cpus, const std::string& proc, const std::string& groups);

}  // namespace piecemill
