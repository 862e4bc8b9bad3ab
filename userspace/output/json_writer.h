// Streams JSON whose strings are valid UTF-8, whatever bytes the target used.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace torchtrace {

class JsonWriter {
 public:
  JsonWriter();
  ~JsonWriter();

  JsonWriter& Key(std::string_view key);
  void Object(absl::FunctionRef<void()> members);
  void Array(absl::FunctionRef<void()> elements);
  // An array with an object for each of the first `most` items.
  template <typename Items, typename Members>
  void Objects(const Items& items, Members members, size_t most = SIZE_MAX) {
    Array([&] {
      for (auto item = items.begin(); item != items.end() && most-- > 0; ++item)
        Object([&] { members(*item); });
    });
  }

  void Null();
  void Value(std::string_view text);
  void Value(double number);
  void Value(int64_t number);
  void Value(uint64_t number);
  void Value(int number) { Value(int64_t{number}); }
  void Value(uint32_t number) { Value(uint64_t{number}); }
  // A template, or string literals would convert to it.
  template <std::same_as<bool> Bool>
  void Value(Bool flag) {
    Flag(flag);
  }

  template <typename T>
  void Member(std::string_view key, const T& value) {
    Key(key).Value(value);
  }

  // What has been written since the last call.
  std::string Take();

 private:
  void Flag(bool flag);

  struct Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace torchtrace
