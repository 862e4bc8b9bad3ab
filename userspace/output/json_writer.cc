#include "output/json_writer.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include "base/text.h"

namespace torchtrace {

struct JsonWriter::Stream {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer{buffer};
};

JsonWriter::JsonWriter() : stream_(std::make_unique<Stream>()) {}
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::Key(std::string_view key) {
  Value(key);
  return *this;
}

void JsonWriter::Object(absl::FunctionRef<void()> members) {
  stream_->writer.StartObject();
  members();
  stream_->writer.EndObject();
}

void JsonWriter::Array(absl::FunctionRef<void()> elements) {
  stream_->writer.StartArray();
  elements();
  stream_->writer.EndArray();
}

void JsonWriter::Value(std::string_view text) {
  const std::string valid = ToValidUtf8(text);
  stream_->writer.String(valid.c_str(), static_cast<rapidjson::SizeType>(valid.size()));
}

void JsonWriter::Null() { stream_->writer.Null(); }
void JsonWriter::Value(double number) { stream_->writer.Double(number); }
void JsonWriter::Value(int64_t number) { stream_->writer.Int64(number); }
void JsonWriter::Value(uint64_t number) { stream_->writer.Uint64(number); }
void JsonWriter::Flag(bool flag) { stream_->writer.Bool(flag); }

std::string JsonWriter::Take() {
  std::string text(stream_->buffer.GetString(), stream_->buffer.GetSize());
  stream_->buffer.Clear();
  return text;
}

}  // namespace torchtrace
