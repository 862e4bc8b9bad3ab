// A stretch of this process's own memory that stands for a target's, filled by a fuzzer's choices.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "base/ranges.h"
#include "choices.h"
#include "target/python_layout.h"

namespace torchtrace {

// Always at one address, so that an input does the same each time.
inline constexpr Range kArena{0x2000'0000'0000, 0x2000'0000'1000};
// Pointers go to one of a few places, so that they meet objects.
inline constexpr uint64_t kArenaSlotBytes = 256;

inline PythonLayout ChoosePython(Choices& input) {
  return {.minor = 10 + static_cast<int>(input.Below(5)), .type_shared_keys = 200};
}

inline uint64_t ChoosePointer(Choices& input) {
  return kArena.start + input.Below(kArena.size() / kArenaSlotBytes) * kArenaSlotBytes;
}

inline uint64_t ChooseWord(Choices& input) {
  constexpr uint64_t kEveryTypeFlag = 0xb600'0014;
  constexpr uint64_t kHeaderOfDictKeys = 0x01'03'03;
  switch (input.Below(8)) {
    case 0:
      return input.Number(8);
    case 1:
      return input.Number(8) * 16 + input.Below(2);  // The size of a chunk of the heap.
    case 2:
      return input.Among(std::array{kEveryTypeFlag, kHeaderOfDictKeys});
    case 3:
      return ValueAt(input.Bytes(kWordBytes), 0);
    default:
      return ChoosePointer(input);
  }
}

// The bytes of a compact str of CPython's.
inline std::string ChooseStr(Choices& input, const PythonLayout& python) {
  constexpr size_t kLength = 16;
  constexpr size_t kState = 32;
  constexpr uint8_t kCompactAscii = 0b110'0100;
  const std::string text = input.Text();
  std::string object(python.ascii_data, '\0');
  const uint64_t length = input.OneIn(8) ? input.Number(8) : text.size();
  std::memcpy(&object[kLength], &length, sizeof length);
  object[kState] = static_cast<char>(input.OneIn(8) ? input.Byte() : kCompactAscii);
  return object + text;
}

// Slot 0 is a type of every kind, and the others are its instances: strs, dicts and their keys. The
// input then changes any words.
inline std::string_view FillArena(Choices& input, const PythonLayout& python) {
  static char* const arena = static_cast<char*>(
      mmap(reinterpret_cast<void*>(kArena.start),  // NOLINT(performance-no-int-to-ptr)
           kArena.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
           -1, 0));
  if (arena == MAP_FAILED) std::abort();
  std::memset(arena, 0, kArena.size());
  const auto put = [](uint64_t at, uint64_t word) { std::memcpy(arena + at, &word, sizeof word); };
  constexpr uint64_t kType = 8, kFlags = 168, kDictOffset = 288, kKeys = 32;
  for (uint64_t slot = 0; slot < kArena.size(); slot += kArenaSlotBytes) {
    if (slot > 0 && input.OneIn(2)) {
      ChooseStr(input, python).copy(arena + slot, kArenaSlotBytes);
    } else {
      // Keys for 3.11 and later follow the dict, and then their entries.
      constexpr uint64_t kOwnKeys = 64, kEntries = kOwnKeys + 40;
      put(slot + kKeys, kArena.start + slot + kOwnKeys);
      put(slot + 48, ChoosePointer(input));
      put(slot + kOwnKeys + 8, 0x01'03'03);
      put(slot + kOwnKeys + 24, 2);
      for (uint64_t word = 0; word < 4; ++word)
        put(slot + kEntries + word * kWordBytes, ChoosePointer(input));
    }
    put(slot, 1);
    put(slot + kType, kArena.start);
  }
  put(24, ChoosePointer(input));
  put(kFlags, input.OneIn(2) ? 0xb600'0014 : 0xb600'0000);
  put(kDictOffset, 48);
  for (size_t changes = input.Below(64); changes > 0; --changes) {
    const uint64_t at = input.Below(kArena.size() / kWordBytes) * kWordBytes;
    put(at, ChooseWord(input));
  }
  return {arena, kArena.size()};
}

}  // namespace torchtrace
