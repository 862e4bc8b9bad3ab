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

// memmem is many times faster than string_view::find over megabytes of binary data.
size_t Find(std::string_view data, std::string_view needle, size_t from) {
  if (from >= data.size()) return std::string_view::npos;
  const void* found = memmem(data.data() + from, data.size() - from, needle.data(), needle.size());
  return found != nullptr ? static_cast<const char*>(found) - data.data() : std::string_view::npos;
}

std::string NameInSchema(const std::string& schema) {
  return schema.substr(0, schema.find_first_of(".("));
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
  constexpr std::array<std::string_view, 8> kHidden = {"aten::size",
                                                       "aten::is_leaf",
                                                       "aten::output_nr",
                                                       "aten::_version",
                                                       "aten::is_complex",
                                                       "profiler::_record_function_enter",
                                                       "profiler::_record_function_enter_new",
                                                       "profiler::_record_function_exit"};
  return std::find(kHidden.begin(), kHidden.end(), name) != kHidden.end();
}

OpSchemas::OpSchemas(std::string_view read_only_data) {
  constexpr std::string_view kArrow = ") -> ";
  for (size_t at = 0; (at = Find(read_only_data, kArrow, at)) != std::string_view::npos;) {
    const size_t start = read_only_data.rfind('\0', at) + 1;
    at = std::min(read_only_data.find('\0', at), read_only_data.size());
    std::string_view schema = read_only_data.substr(start, at - start);
    // Each op has the bare form. Ops that only TorchScript has are written with the namespace.
    const bool is_bare = !schema.starts_with(kNamespace);
    if (!is_bare) schema.remove_prefix(kNamespace.size());
    std::string op(schema.begin(), std::find_if_not(schema.begin(), schema.end(), IsNameCharacter));
    if (schema.size() > kMaxSchemaBytes || !schema.substr(op.size()).starts_with('(')) continue;
    std::replace(op.begin(), op.end(), '.', '_');
    if (is_bare || !schemas_.contains(op)) schemas_[op] = schema;
  }
}

std::optional<std::string> OpSchemas::SchemaOf(std::string_view op) const {
  if (const auto found = schemas_.find(std::string(op)); found != schemas_.end()) {
    return found->second;
  }
  // The linker stores a string that ends another only once, as erf(...) in special_erf(...).
  std::optional<std::string> tail;
  for (const auto& [longer, schema] : schemas_) {
    if (!longer.ends_with(op)) continue;
    std::string candidate = schema.substr(longer.size() - op.size());
    if (tail && NameInSchema(*tail) != NameInSchema(candidate)) return std::nullopt;
    if (!tail || candidate < *tail) tail = std::move(candidate);
  }
  return tail;
}

std::optional<std::string> OpSchemas::NameOf(std::string_view op) const {
  const std::optional<std::string> schema = SchemaOf(op);
  if (!schema) return std::nullopt;
  return std::string(kNamespace) + NameInSchema(*schema);
}

}  // namespace torchtrace
