#include "target/op_names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "absl/strings/ascii.h"

namespace torchtrace {
namespace {

constexpr std::string_view kNamespace = "aten::";
constexpr size_t kMaxSchemaBytes = 4096;

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.';
}

}  // namespace

std::optional<std::string_view> OpOfCallSymbol(std::string_view symbol) {
  constexpr std::string_view kPrefix = "_ZN2at4_ops";
  // A dot marks a part that the compiler split off, such as NAME.cold.
  if (!symbol.starts_with(kPrefix) || symbol.find('.') != std::string_view::npos) return {};
  size_t length = 0;
  const char* name =
      std::from_chars(symbol.data() + kPrefix.size(), symbol.data() + symbol.size(), length).ptr;
  symbol.remove_prefix(name - symbol.data());
  if (length == 0 || length > symbol.size()) return {};
  const std::string_view rest = symbol.substr(length);
  if (!rest.starts_with("4callE") && !rest.starts_with("4callB")) return {};  // B: an ABI tag.
  return symbol.substr(0, length);
}

bool IsHiddenOp(std::string_view name) {
  constexpr std::array<std::string_view, 5> kHidden = {
      "aten::size", "aten::is_leaf", "aten::output_nr", "aten::_version", "aten::is_complex"};
  return std::find(kHidden.begin(), kHidden.end(), name) != kHidden.end();
}

OpSchemas::OpSchemas(std::string_view read_only_data) {
  std::string_view rest = read_only_data;
  while (const void* found = rest.empty() ? nullptr
                                          : memmem(rest.data(), rest.size(), kNamespace.data(),
                                                   kNamespace.size())) {
    rest.remove_prefix(static_cast<const char*>(found) - rest.data() + kNamespace.size());
    std::string_view schema = rest.substr(0, kMaxSchemaBytes);
    schema = schema.substr(0, schema.find('\0'));
    std::string op(schema.begin(), std::find_if_not(schema.begin(), schema.end(), IsNameCharacter));
    if (!schema.substr(op.size()).starts_with('(') || schema.find(") -> ") == std::string::npos) {
      continue;
    }
    std::replace(op.begin(), op.end(), '.', '_');
    schemas_.try_emplace(std::move(op), schema);
  }
}

std::optional<std::string> OpSchemas::NameOf(std::string_view op) const {
  const auto found = schemas_.find(std::string(op));
  if (found == schemas_.end()) return std::nullopt;
  return std::string(kNamespace) + found->second.substr(0, found->second.find_first_of(".("));
}

}  // namespace torchtrace
