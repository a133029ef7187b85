#include "base/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/thread_pool.hpp"

namespace piecemill {
namespace {

// Returns a cgroup's CPU quota in whole CPUs, rounded up, or 0 if it has none. cgroup v2 keeps the
// quota and its period in one file, and v1 in two.
i64 quota_in(const std::string& folder) {
  i64 quota = 0;
  i64 period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    if (quota > 0) std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ((quota - 1) / period) + 1 : 0;
}

}  // namespace

u32 threads_within_quota(u32 cpus, const std::string& proc, const std::string& groups) {
  std::ifstream listed(proc + "/cgroup");
  // Each line is NUMBER:CONTROLLERS:PATH. In cgroup v2 the list of controllers is empty.
  for (std::string number, controllers, path; std::getline(listed, number, ':') &&
                                              std::getline(listed, controllers, ':') &&
                                              std::getline(listed, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::string root = std::string(groups).append("/").append(controllers);
    // A quota may be set on any ancestor of this cgroup. In a container only the root is visible.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (const i64 quota = quota_in(root + path); quota > 0)
        cpus = static_cast<u32>(std::min<i64>(cpus, quota));
    }
  }
  return cpus;
}

u32 default_threads() {
  const u32 cpus = std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads);
  return threads_within_quota(cpus, "/proc/self", "/sys/fs/cgroup");
}

}  // namespace piecemill
