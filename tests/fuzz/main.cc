// fuzz --capture|--events|--memory [libFuzzer's arguments]
// One program has them all, since a link with sanitizers is slow. libFuzzer ignores what starts
// with two dashes.
#include <cstdio>
#include <cstdlib>
#include <span>

#include "fuzzers.h"

namespace {

void (*chosen_fuzzer)(torchtrace::Choices) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument == "--capture") chosen_fuzzer = torchtrace::FuzzCapture;
    if (argument == "--events") chosen_fuzzer = torchtrace::FuzzEvents;
    if (argument == "--memory") chosen_fuzzer = torchtrace::FuzzMemory;
  }
  if (chosen_fuzzer != nullptr) return 0;
  std::fputs("usage: fuzz --capture|--events|--memory [libFuzzer's arguments]\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  chosen_fuzzer(torchtrace::Choices({bytes, size}));
  return 0;
}
