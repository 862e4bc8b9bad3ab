// What a cgroup's path says: where it lies, and which container or job it is.
#pragma once

#include <string>
#include <string_view>

namespace torchtrace {

// "/" for "/a", and for "/" itself.
std::string ParentCgroup(std::string_view path);

bool IsWithinCgroup(std::string_view path, std::string_view ancestor);

// "docker 0123456789ab", "pod UID", "slurm job 7". Empty unless the path's last part names one.
std::string ContainerName(std::string_view path);

}  // namespace torchtrace
