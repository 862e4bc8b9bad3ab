#include "core/api_names.h"

#include <span>
#include <string_view>

#include "core/support.h"

namespace cuda_stand_in {
namespace {

struct NamedId {
  uint32_t id;
  const char* name;
};

constexpr NamedId kDriverNames[] = {
#include "driver_names.inc"
};
constexpr NamedId kRuntimeNames[] = {
#include "runtime_names.inc"
};

std::vector<ApiName> IndexById(std::span<const NamedId> entries, bool end_in_a_release) {
  std::vector<ApiName> names(entries.back().id + 1);
  for (const auto& [id, name] : entries) {
    std::string_view function = name;
    if (end_in_a_release) function = function.substr(0, function.rfind("_v"));
    names.at(id) = {name, std::string(function)};
  }
  return names;
}

struct NameTables {
  std::vector<ApiName> driver = IndexById(kDriverNames, false);
  std::vector<ApiName> runtime = IndexById(kRuntimeNames, true);
  std::vector<ApiName> none;
};

}  // namespace

const std::vector<ApiName>& ApiNames(CUpti_CallbackDomain domain) {
  const auto& tables = Immortal<NameTables>();
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) return tables.driver;
  return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? tables.runtime : tables.none;
}

}  // namespace cuda_stand_in
