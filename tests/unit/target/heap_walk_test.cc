// These read the test's own memory, through the same files as another process's.
#include <unistd.h>

#include "binary/symbol_index.h"
#include "support.h"
#include "target/glibc_heap.h"

namespace torchtrace {
namespace {

class FakeHeap {
 public:
  static constexpr size_t kChunks = 40;
  static constexpr uint64_t kChunkBytes = 64;

  // Every third chunk is free, and so is the rest after the last.
  FakeHeap() {
    for (size_t i = 0; i <= kChunks; ++i) {
      const bool follows_free = i % 3 == 2;
      HeaderOf(i)[0] = follows_free ? kChunkBytes : 0;
      HeaderOf(i)[1] = kChunkBytes | (follows_free ? 0 : 1);
    }
  }

  uint64_t* HeaderOf(size_t chunk) { return &words_[chunk * kChunkBytes / kWordBytes]; }

  // A letter for each chunk that is reported: 'L' if it is live, and 'f' if not.
  std::string Walk() const {
    const auto start = reinterpret_cast<uint64_t>(words_.data());
    const Range heap{start, start + sizeof words_};
    RangeSet resident;
    resident.Add(heap);
    const ProcessMemory memory(getpid());
    ResidentReader reader(memory, resident);
    std::string seen(kChunks + 1, '.');
    WalkHeap(reader, heap, [&](const Chunk& chunk) {
      seen.at((chunk.range.start - start) / kChunkBytes) = chunk.is_live ? 'L' : 'f';
      return true;
    });
    return seen;
  }

 private:
  alignas(16) std::array<uint64_t, (kChunks + 1) * kChunkBytes / kWordBytes> words_{};
};

TEST(WalkHeap, TellsLiveFromFreeAndStepsOverAHeaderThatMakesNoSense) {
  FakeHeap heap;
  EXPECT_EQ(heap.Walk(), "LfLLfLLfLLfLLfLLfLLfLLfLLfLLfLLfLLfLLfLLf");
  heap.HeaderOf(15)[1] = 0x3f80'0000'3f80'0000;
  EXPECT_EQ(heap.Walk(), "LfLLfLLfLLfLLf..fLLfLLfLLfLLfLLfLLfLLfLLf");
}

TEST(ShortFunctionName, KeepsTheNameAlone) {
  EXPECT_EQ(ShortFunctionName("at::Tensor at::f<int, std::pair<a, b> >(long) const"), "at::f<>");
  EXPECT_EQ(ShortFunctionName("(anonymous namespace)::g(int) [clone .cold]"), "g");
  EXPECT_EQ(ShortFunctionName("operator new(unsigned long)"), "operator new");
  EXPECT_EQ(ShortFunctionName("c10::A<int>::operator()(int)"), "c10::A<>::operator()");
}

}  // namespace
}  // namespace torchtrace
