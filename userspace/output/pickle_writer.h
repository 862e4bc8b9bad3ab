// Python's pickle format, protocol 2, for plain containers alone: loading it runs no code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "output/byte_stream.h"

namespace torchtrace {

class PickleWriter {
 public:
  using Contents = absl::FunctionRef<void()>;

  // Writes the one value that `value` gives.
  static void Write(ByteStream& out, absl::FunctionRef<void(PickleWriter&)> value);

  void Value(uint64_t number);
  void Value(std::string_view text);
  void List(Contents elements);
  void Tuple(Contents elements);
  void Dict(Contents keys_and_values);
  // Writes the value the first time, and refers to it afterwards.
  void Shared(uint64_t key, Contents value);

  template <typename T>
  void Member(std::string_view key, const T& value) {
    Value(key);
    Value(value);
  }

 private:
  explicit PickleWriter(ByteStream& out) : out_(out) {}

  void Opcode(char code, uint64_t operand, size_t bytes);
  template <typename Map, typename Key>
  void Remembered(Map& places, const Key& key, Contents value);

  ByteStream& out_;
  uint32_t next_place_ = 0;
  absl::flat_hash_map<std::string, uint32_t> text_places_;
  absl::flat_hash_map<uint64_t, uint32_t> shared_places_;
};

}  // namespace torchtrace
