// Turns a fuzzer's bytes into values that are mostly likely and sometimes absurd.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace torchtrace {

class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  bool has_more() const { return !rest_.empty(); }

  // 0 once the input has run out.
  uint8_t Byte() {
    const std::string_view taken = Bytes(1);
    return taken.empty() ? 0 : static_cast<uint8_t>(taken[0]);
  }
  std::string_view Bytes(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  size_t Below(size_t limit) { return (limit > 256 ? Byte() << 8 | Byte() : Byte()) % limit; }
  bool OneIn(size_t count) { return Below(count) == count - 1; }
  auto Among(const auto& values) { return values[Below(std::size(values))]; }

  // Mostly below `usual`, so that ids meet. Otherwise at or just under a power of two.
  uint64_t Number(uint64_t usual) {
    constexpr uint8_t kFirstUnusual = 224;
    const uint8_t choice = Byte();
    if (choice < kFirstUnusual) return choice % usual;
    const size_t bits = OneIn(2) ? Among(std::array<size_t, 6>{32, 41, 60, 62, 63, 64}) : Below(65);
    return (bits < 64 ? uint64_t{1} << bits : 0) - choice % 2;
  }

  // Mostly a word that torchtrace gives a meaning to.
  std::string Text() {
    static constexpr auto kWords = std::to_array<std::string_view>(
        {"",
         "aten::mm",
         "aten::addmm",
         "aten::conv2d",
         "aten::bmm",
         "aten::item",
         "Optimizer.step#SGD.step",
         "Optimizer.zero_grad#SGD.zero_grad",
         "ProfilerStep#1",
         "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
         "cudaMemcpyAsync",
         "cudaStreamSynchronize",
         "cudaLaunchKernel",
         "/job/train.py",
         "_wrapped_call_impl",
         "/torch/nn/modules/module.py",
         "/torch/utils/data/dataloader.py",
         "/torch/utils/data/_utils/fetch.py",
         "/torch/_dynamo/convert_frame.py",
         "compile_inner",
         "/threading.py",
         "_bootstrap",
         "_modules",
         "_parameters",
         "state",
         "param_groups"});
    return std::string(OneIn(8) ? Bytes(Below(24)) : Among(kWords));
  }

 private:
  std::string_view rest_;
};

}  // namespace torchtrace
