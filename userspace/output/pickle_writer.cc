#include "output/pickle_writer.h"

#include "base/text.h"

namespace torchtrace {

void PickleWriter::Write(ByteStream& out, absl::FunctionRef<void(PickleWriter&)> value) {
  PickleWriter writer(out);
  out.Write("\x80\x02");
  value(writer);
  out.Write(".");
}

void PickleWriter::Opcode(char code, uint64_t operand, size_t bytes) {
  std::string text(1, code);
  for (size_t i = 0; i < bytes; ++i) text += static_cast<char>(operand >> (8 * i));
  out_.Write(text);
}

template <typename Map, typename Key>
void PickleWriter::Remembered(Map& places, const Key& key, Contents value) {
  if (const auto found = places.find(key); found != places.end())
    return found->second < 256 ? Opcode('h', found->second, 1) : Opcode('j', found->second, 4);
  value();
  places.emplace(key, next_place_);
  Opcode('r', next_place_++, 4);
}

void PickleWriter::Value(uint64_t number) {
  if (number < 256) return Opcode('K', number, 1);
  if (number <= INT32_MAX) return Opcode('J', number, 4);
  out_.Write("\x8a");  // Signed, and as long as the next byte says.
  Opcode(8, number & INT64_MAX, 8);
}

void PickleWriter::Value(std::string_view text) {
  Remembered(text_places_, std::string(text), [&] {
    const std::string valid = ToPrintable(text);
    Opcode('X', valid.size(), 4);
    out_.Write(valid);
  });
}

void PickleWriter::List(Contents elements) {
  out_.Write("](");
  elements();
  out_.Write("e");
}

void PickleWriter::Tuple(Contents elements) {
  out_.Write("(");
  elements();
  out_.Write("t");
}

void PickleWriter::Dict(Contents keys_and_values) {
  out_.Write("}(");
  keys_and_values();
  out_.Write("u");
}

void PickleWriter::Shared(uint64_t key, Contents value) { Remembered(shared_places_, key, value); }

}  // namespace torchtrace
