// describe_torchtrace man|bash|zsh|fish: prints that description of the command line.
#include <cstdio>
#include <string>

#include "cli/arguments.h"
#include "completions.h"
#include "man_page.h"

int main(int argc, char** argv) {
  const std::string kind = argc == 2 ? argv[1] : "";
  const auto describe = kind == "man"    ? torchtrace::ManPage
                        : kind == "bash" ? torchtrace::BashCompletions
                        : kind == "zsh"  ? torchtrace::ZshCompletions
                        : kind == "fish" ? torchtrace::FishCompletions
                                         : nullptr;
  if (describe == nullptr) {
    std::fputs("usage: describe_torchtrace man|bash|zsh|fish\n", stderr);
    return 2;
  }
  const std::string text = describe(torchtrace::DescribeArguments());
  return std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0 ? 1 : 0;
}
