#include "base/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/thread_pool.hpp"

namespace piecemill {
namespace {

// In whole CPUs, rounded up, or 0 for none. Version 2 has one file and version 1 has two.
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
  // Each line is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(listed, number, ':') &&
                                              std::getline(listed, controllers, ':') &&
                                              std::getline(listed, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::string root = std::string(groups).append("/").append(controllers);
    // A quota may be set on any group above this one; in a container only the top is visible.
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
