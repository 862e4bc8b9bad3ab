// What the built library asks of the process that loads it, and what it adds to that process.
#include <gmock/gmock.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "cupti_shim/wire.h"

namespace torchtrace::shim {
namespace {

std::vector<std::string> Inspect(const std::string& tool, const std::string& filter) {
  const std::string command = "LC_ALL=C " + tool + " '" SHIM "' | " + filter;
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  std::vector<std::string> words;
  for (char word[256]; fscanf(output.get(), "%255s", word) == 1;) words.emplace_back(word);
  return words;
}

TEST(LibraryTest, NeedsOnlyGlibc) {
  EXPECT_THAT(Inspect("readelf -d", "awk '/NEEDED|PATH/ {print $NF}'"),
              testing::UnorderedElementsAre("[libc.so.6]", "[libdl.so.2]", "[libpthread.so.0]"));
}

TEST(LibraryTest, ImportsOnlyWhatGlibc217Has) {
  const std::vector<std::string> imports = Inspect("nm -D", "awk '$1 == \"U\" {print $2}'");
  EXPECT_THAT(imports, testing::Contains("dlopen"));
  EXPECT_THAT(imports, testing::Each(testing::MatchesRegex(
                           R"(dl[a-z]+|pthread_[a-z]+|.*@GLIBC_2\.([0-9]|1[0-7])(\.[0-9])?)")));
}

TEST(LibraryTest, ExportsOnlyTheContract) {
  EXPECT_THAT(Inspect("nm -D --defined-only", "awk '{print $3}'"),
              testing::UnorderedElementsAre("InitializeInjection", wire::kStartSymbol,
                                            wire::kCallBeginsSymbol, wire::kCallEndsSymbol,
                                            wire::kBatchSymbol, wire::kCollectSymbol,
                                            wire::kFinalizeSymbol));
}

TEST(LibraryTest, MarkersAreFunctionsOfTwoBytes) {
  EXPECT_THAT(Inspect("readelf -W --dyn-syms", "awk '$3 == 2 && $4 == \"FUNC\" {print $8}'"),
              testing::UnorderedElementsAre(wire::kCallBeginsSymbol, wire::kCallEndsSymbol,
                                            wire::kBatchSymbol, wire::kCollectSymbol,
                                            wire::kFinalizeSymbol));
}

TEST(LibraryTest, IsNeverUnloaded) {
  EXPECT_THAT(Inspect("readelf -d", "grep FLAGS_1"), testing::Contains("NODELETE"));
}

}  // namespace
}  // namespace torchtrace::shim
