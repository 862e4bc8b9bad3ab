// A program with libtorch's symbols and several threads, which counts its own calls and can see its
// own breakpoints. It answers each line of standard input:
//   ["run", N]      N steps on each of two old threads and a new one. Gives the steps so far.
//   ["windows", N]  steps until breakpoints have come and gone N times. Gives the steps so far.
//   ["probed", 0]   whether it has breakpoints now.
#include <atomic>
#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#define OPAQUE __attribute__((noipa))

__attribute__((used))
const char* const kSchemas[] = {"outer(Tensor self) -> Tensor", "inner(Tensor self) -> Tensor"};

namespace c10 {
OPAQUE void* alloc_cpu(size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) std::abort();
  return block;
}
OPAQUE void free_cpu(void* block) { std::free(block); }
}  // namespace c10

OPAQUE int Kernel(bool fails) {
  if (fails) throw 0;
  c10::free_cpu(c10::alloc_cpu(1000));
  return 1;
}

namespace at::_ops {
struct inner {
  OPAQUE static int call(bool fails) { return Kernel(fails) + 1; }
};
struct outer {
  OPAQUE static int call() { return inner::call(false) + inner::call(false); }
};
}  // namespace at::_ops

namespace {

std::atomic<long> steps;

// One call of outer, and three of inner, of which one throws.
void Steps(long count) {
  for (long i = 0; i < count; ++i, ++steps) {
    at::_ops::outer::call();
    try {
      at::_ops::inner::call(true);
    } catch (int) {
    }
  }
}

// Ops are no guide, since the one that marks a step keeps its probe between windows.
OPAQUE bool IsProbed() {
  constexpr std::string_view kEndbr64 = "\xf3\x0f\x1e\xfa";
  const std::string_view code(reinterpret_cast<const char*>(&c10::free_cpu), kEndbr64.size() + 1);
  return code[code.starts_with(kEndbr64) ? kEndbr64.size() : 0] == '\xcc';
}

void StepThroughWindows(long count) {
  for (long i = 0; i < count; ++i) {
    while (!IsProbed()) Steps(1);
    while (IsProbed()) Steps(1);
  }
}

}  // namespace

int main() {
  long count = 0;
  std::barrier turn(2);
  std::thread([&] {
    for (;; turn.arrive_and_wait()) {
      turn.arrive_and_wait();
      Steps(count);
    }
  }).detach();
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  for (char word[16]; std::scanf(" [\"%15[a-z]\", %ld]", word, &count) == 2;) {
    const std::string_view command = word;
    if (command == "run") {
      const std::jthread newcomer(Steps, count);
      turn.arrive_and_wait();
      Steps(count);
      turn.arrive_and_wait();
    }
    if (command == "windows") StepThroughWindows(count);
    std::printf("%ld\n", command == "probed" ? IsProbed() : steps.load());
  }
  std::_Exit(0);
}
