#include "binary/symbol_index.h"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_replace.h"

namespace torchtrace {
namespace {

// The demangler gives up on some deeply nested lambdas. Their symbols still start with plain names,
// each after its length.
std::string OuterNames(std::string_view symbol) {
  std::string names;
  symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNKL"), symbol.size()));
  for (size_t length = 0;; symbol.remove_prefix(length)) {
    const auto [name, error] =
        std::from_chars(symbol.data(), symbol.data() + symbol.size(), length);
    symbol.remove_prefix(name - symbol.data());
    if (error != std::errc() || length > symbol.size()) return names + "...";
    names.append(symbol.substr(0, length)) += "::";
  }
}

}  // namespace

SymbolIndex::SymbolIndex(ElfFile file) : file_(std::move(file)) {
  const auto add = [&](const Symbol& symbol) {
    if (!symbol.is_function || !symbol.is_defined || symbol.size == 0) return;
    functions_.push_back({symbol.address, static_cast<uint32_t>(symbol.size),
                          static_cast<uint32_t>(symbol.name.size()), symbol.name.data()});
  };
  file_.ForEachSymbol(SymbolTable::kFull, add);
  if (functions_.empty()) file_.ForEachSymbol(SymbolTable::kDynamic, add);
  functions_.shrink_to_fit();
  // Of aliases the shortest comes last and is found: malloc, and not __libc_malloc.
  std::sort(functions_.begin(), functions_.end(), [](const Function& a, const Function& b) {
    return std::pair(a.address, b.name_size) < std::pair(b.address, a.name_size);
  });
  file_.ReleasePages();
}

std::string SymbolIndex::NameAt(uint64_t address) const {
  constexpr size_t kLongestSymbol = 8192;
  const auto after = std::partition_point(functions_.begin(), functions_.end(),
                                          [&](const Function& f) { return f.address <= address; });
  if (after == functions_.begin()) return "";
  const Function& function = *std::prev(after);
  if (address - function.address >= function.size || function.name_size > kLongestSymbol) return "";
  const std::string_view symbol(function.name, function.name_size);
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  const std::string demangled = Demangle(symbol);
  return demangled.empty() ? OuterNames(symbol) : ShortFunctionName(demangled);
}

std::string Demangle(std::string_view symbol) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr, nullptr), &std::free);
  return text != nullptr ? text.get() : "";
}

std::string ShortFunctionName(std::string_view demangled) {
  constexpr size_t kLongestName = 200;
  const std::string whole =
      absl::StrReplaceAll(std::string(demangled),
                          {{"(anonymous namespace)::", ""}, {"[abi:cxx11]", ""}, {" const", ""}});
  std::string name;
  int depth = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    const char c = whole[at];
    if (depth == 0 && name.ends_with("operator")) {  // Its symbol may look like a bracket.
      const size_t end = std::min(whole.find('(', at + 1), whole.size());
      name += whole.substr(at, end - at);
      at = end - 1;
    } else if (c == '<' || c == '(' || c == '[') {
      if (depth++ == 0 && c == '<') name += "<>";
    } else if (c == '>' || c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && c == ' ') {
      // A result's type comes before a space, and a note such as [clone .cold] after one.
      if (at + 1 < whole.size() && whole[at + 1] != '[' && whole[at + 1] != '&') name.clear();
    } else if (depth == 0) {
      name += c;
    }
  }
  return name.substr(0, kLongestName);
}

}  // namespace torchtrace
