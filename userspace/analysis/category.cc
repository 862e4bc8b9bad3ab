#include "analysis/category.h"

#include <fmt/format.h>

namespace torchtrace {

std::string_view NameOf(Category category) {
  constexpr std::array<std::string_view, kCategoryCount> kNames = {
      "unknown",    "parameter", "gradient",  "optimizer_state",
      "activation", "input",     "temporary", "autograd_detail"};
  const auto index = static_cast<size_t>(category);
  return kNames.at(index < kNames.size() ? index : 0);
}

std::string_view NameOf(Origin origin) {
  constexpr std::array<std::string_view, 4> kNames = {"allocator", "shared_memory", "mapped_file",
                                                      "external"};
  return kNames.at(std::min(static_cast<size_t>(origin), kNames.size() - 1));
}

std::string NameOf(Device device) {
  // c10::DeviceType, which is only ever added to.
  constexpr std::array kTypes = {"cpu", "cuda", "mkldnn",    "opengl", "opencl", "ideep",
                                 "hip", "fpga", "maia",      "xla",    "vulkan", "metal",
                                 "xpu", "mps",  "meta",      "hpu",    "ve",     "lazy",
                                 "ipu", "mtia", "privateuse"};
  if (device.is_cpu()) return "cpu";
  return fmt::format("{}:{}", kTypes.at(std::min<size_t>(device.type, kTypes.size() - 1)),
                     device.index);
}

}  // namespace torchtrace
