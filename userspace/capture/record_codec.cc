#include "capture/record_codec.h"

#include <algorithm>
#include <array>
#include <protozero/buffer_fixed.hpp>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "capture/limits.h"
#include "capture/record_schema.h"

namespace torchtrace {
namespace {

using protozero::pbf_wire_type;

template <typename Buffer>
class FieldWriter {
 public:
  FieldWriter(Buffer& out, DeltaState& previous) : writer_(out), previous_(previous) {}

  void Time(uint32_t tag, Nanos time) { Delta(tag, time - std::exchange(previous_.time, time), 0); }
  void Thread(uint32_t tag, ThreadId thread) {
    Number(tag, thread.process, previous_.thread.process);
    Number(tag + 1, thread.tid, previous_.thread.tid);
    previous_.thread = thread;
  }
  void OpId(uint32_t tag, uint64_t id) {
    Delta(tag, static_cast<int64_t>(id - std::exchange(previous_.op_id, id)), 1);
  }
  void Address(uint32_t tag, uint64_t address) {
    Delta(tag, static_cast<int64_t>(address - std::exchange(previous_.address, address)), 0);
  }
  void Span(uint32_t tag, Nanos duration) { Number(tag, duration); }
  void Reference(uint32_t tag, auto id) { Number(tag, id); }
  void ContextOf(uint32_t tag, ContextId context) {
    Number(tag, context, std::exchange(previous_.context, context));
  }
  void Arguments(uint32_t tag, const std::vector<Argument>& arguments) {
    protozero::packed_field_sint64 packed(writer_, tag);
    for (const Argument& argument : arguments) {
      packed.add_element(static_cast<int64_t>(argument.kind));
      packed.add_element(argument.dtype);
      packed.add_element(static_cast<int64_t>(argument.values.size()));
      for (const int64_t value : argument.values) packed.add_element(value);
    }
  }
  void Shape(uint32_t tag, const std::optional<std::vector<int64_t>>& shape) {
    if (!shape) return;
    protozero::packed_field_sint64 packed(writer_, tag);
    packed.add_element(static_cast<int64_t>(shape->size()));
    for (const int64_t size : *shape) packed.add_element(size);
  }
  void Shares(uint32_t tag, const std::vector<StackShare>& shares) {
    protozero::packed_field_uint64 packed(writer_, tag);
    for (const StackShare& share : shares) {
      packed.add_element(static_cast<uint64_t>(share.stack));
      packed.add_element(share.kind);
      packed.add_element(share.flags);
      packed.add_element(share.bytes);
    }
  }
  template <typename T>
  void Number(uint32_t tag, T value, T fallback = {}) {
    if (value != fallback) writer_.add_uint64(tag, static_cast<uint64_t>(value));
  }
  void Optional(uint32_t tag, std::optional<uint32_t> value) {
    if (value) writer_.add_uint64(tag, *value);
  }
  void DeviceOf(uint32_t tag, Device device) { Number(tag, device.Packed()); }
  void Text(uint32_t tag, const std::string& text) {
    if (!text.empty()) writer_.add_bytes(tag, text.data(), std::min(text.size(), kMaxTextBytes));
  }

 private:
  void Delta(uint32_t tag, int64_t delta, int64_t usual) {
    if (delta != usual) writer_.add_sint64(tag, delta);
  }

  protozero::basic_pbf_writer<Buffer> writer_;
  DeltaState& previous_;
};

// These are most of a capture, and have only numbers.
template <typename R>
constexpr bool kIsFrequent = std::is_same_v<R, OpEnter> || std::is_same_v<R, OpExit> ||
                             std::is_same_v<R, TensorAlloc> || std::is_same_v<R, TensorFree>;

// A string is slow to take a byte at a time, so the record is put together on the stack.
template <typename R>
[[gnu::flatten]] void AppendFrequent(const R& record, DeltaState& previous, std::string& run) {
  std::array<char, 256> bytes;  // A field takes at most 12.
  protozero::fixed_size_buffer_adaptor buffer(bytes.data(), bytes.size());
  FieldWriter fields(buffer, previous);
  VisitFields(fields, record);
  protozero::pbf_writer(run).add_message(kRecordTag<R>, buffer.data(), buffer.size());
}

class FieldReader {
 public:
  FieldReader(protozero::data_view message, DeltaState& previous)
      : reader_(message), previous_(previous), more_(reader_.next()) {}

  bool in_range() const { return in_range_; }

  void Time(uint32_t tag, Nanos& time) {
    time = previous_.time = Checked(static_cast<uint64_t>(previous_.time) + Delta(tag, 0));
  }
  void Thread(uint32_t tag, ThreadId& thread) {
    Number(tag, thread.process, previous_.thread.process);
    Number(tag + 1, thread.tid, previous_.thread.tid);
    previous_.thread = thread;
  }
  void OpId(uint32_t tag, uint64_t& id) { id = previous_.op_id += Delta(tag, 1); }
  void Address(uint32_t tag, uint64_t& address) { address = previous_.address += Delta(tag, 0); }
  void Span(uint32_t tag, Nanos& duration) {
    Number(tag, duration);
    duration = Checked(static_cast<uint64_t>(duration));
  }
  void Reference(uint32_t tag, auto& id) { Number(tag, id); }
  void ContextOf(uint32_t tag, ContextId& context) {
    Number(tag, context, previous_.context);
    previous_.context = context;
  }
  void Arguments(uint32_t tag, std::vector<Argument>& arguments) {
    if (!Seek(tag, pbf_wire_type::length_delimited)) return;
    auto packed = Bounded(reader_.get_packed_sint64());
    const auto take = [&] {
      in_range_ &= !packed.empty();
      if (packed.empty()) return int64_t{0};
      const int64_t value = packed.front();
      packed.drop_front();
      return value;
    };
    while (!packed.empty()) {
      Argument& argument = arguments.emplace_back();
      argument.kind = static_cast<ArgumentKind>(take());
      argument.dtype = static_cast<uint8_t>(take());
      for (int64_t count = take(); count > 0 && in_range_; --count)
        argument.values.push_back(take());
    }
    more_ = reader_.next();
  }
  void Shape(uint32_t tag, std::optional<std::vector<int64_t>>& shape) {
    if (!Seek(tag, pbf_wire_type::length_delimited)) return;
    auto packed = Bounded(reader_.get_packed_sint64());
    if (!packed.empty()) shape.emplace(std::next(packed.begin()), packed.end());
    more_ = reader_.next();
  }
  void Shares(uint32_t tag, std::vector<StackShare>& shares) {
    if (!Seek(tag, pbf_wire_type::length_delimited)) return;
    const auto packed = Bounded(reader_.get_packed_uint64());
    const std::vector<uint64_t> numbers(packed.begin(), packed.end());
    in_range_ &= numbers.size() % 4 == 0;
    for (size_t at = 0; at + 4 <= numbers.size(); at += 4) {
      shares.push_back({static_cast<StackId>(numbers[at]), static_cast<uint8_t>(numbers[at + 1]),
                        static_cast<uint8_t>(numbers[at + 2]), numbers[at + 3]});
    }
    more_ = reader_.next();
  }
  template <typename T>
  void Number(uint32_t tag, T& value, T fallback = {}) {
    value = fallback;
    if (!Seek(tag, pbf_wire_type::varint)) return;
    value = static_cast<T>(reader_.get_uint64());
    more_ = reader_.next();
  }
  void Optional(uint32_t tag, std::optional<uint32_t>& value) {
    if (Seek(tag, pbf_wire_type::varint)) Number(tag, value.emplace());
  }
  void DeviceOf(uint32_t tag, Device& device) {
    uint32_t packed = 0;
    Number(tag, packed);
    device = Device::Unpack(packed);
  }
  void Text(uint32_t tag, std::string& text) {
    if (!Seek(tag, pbf_wire_type::length_delimited)) return;
    text = reader_.get_bytes();
    in_range_ &= text.size() <= kMaxTextBytes;
    more_ = reader_.next();
  }

 private:
  bool Seek(uint32_t tag, pbf_wire_type type) {
    for (; more_ && reader_.tag() < tag; more_ = reader_.next()) reader_.skip();
    return more_ && reader_.tag() == tag && reader_.has_wire_type(type);
  }
  uint64_t Delta(uint32_t tag, int64_t usual) {
    uint64_t zigzag = 0;
    Number(tag, zigzag, protozero::encode_zigzag64(usual));
    return static_cast<uint64_t>(protozero::decode_zigzag64(zigzag));
  }
  template <typename List>
  List Bounded(List numbers) {
    in_range_ &= numbers.size() <= kMaxListNumbers;
    return in_range_ ? numbers : List();
  }
  Nanos Checked(uint64_t time) {
    in_range_ &= time <= kMaxTime;
    return static_cast<Nanos>(time);
  }

  protozero::pbf_reader reader_;
  DeltaState& previous_;
  bool more_;
  bool in_range_ = true;
};

template <typename R>
bool ReadFields(protozero::data_view message, DeltaState& previous, R& record) {
  FieldReader fields(message, previous);
  VisitFields(fields, record);
  return fields.in_range();
}

template <typename R>
[[gnu::flatten]] bool ReadFrequent(protozero::data_view message, DeltaState& previous, R& record) {
  return ReadFields(message, previous, record);
}

// False if the record holds a value that no recorder writes.
template <size_t kIndex = 0>
bool DecodeRecord(uint32_t tag, protozero::data_view message, DeltaState& previous,
                  RecordSink& sink) {
  if constexpr (kIndex == std::variant_size_v<Record>) {
    return true;
  } else {
    using R = std::variant_alternative_t<kIndex, Record>;
    if constexpr (kRecordTag<R> != 0) {
      if (tag == kRecordTag<R>) {
        Record record(std::in_place_index<kIndex>);
        bool in_range = false;
        if constexpr (kIsFrequent<R>) {
          in_range = ReadFrequent(message, previous, std::get<kIndex>(record));
        } else {
          in_range = ReadFields(message, previous, std::get<kIndex>(record));
        }
        if (in_range) sink.Consume(record);
        return in_range;
      }
    }
    return DecodeRecord<kIndex + 1>(tag, message, previous, sink);
  }
}

}  // namespace

// Walks a record's fields only to define what they refer to.
class RecordEncoder::Definer {
 public:
  explicit Definer(RecordEncoder& encoder) : encoder_(encoder) {}

  template <typename Id>
  void Reference(uint32_t /*tag*/, Id id) {
    if (id == Id::kNone) return;
    using Definition = std::remove_cvref_t<decltype(encoder_.definitions_.Get(id))>;
    const uint64_t key = uint64_t{kRecordTag<Definition>} << 32 | static_cast<uint32_t>(id);
    uint64_t& recent = encoder_.recently_used_[(key ^ key >> 26) % kRecentlyUsed];
    if (std::exchange(recent, key) != key && encoder_.defined_.insert(key).second)
      encoder_.Encode(encoder_.definitions_.Get(id));
  }
  void ContextOf(uint32_t tag, ContextId context) {
    if (context != encoder_.previous_.context) Reference(tag, context);
  }
  void Shares(uint32_t tag, const std::vector<StackShare>& shares) {
    for (const StackShare& share : shares) Reference(tag, share.stack);
  }
  static void Arguments(const auto&... /*field*/) {}
  static void Shape(const auto&... /*field*/) {}
  static void Time(const auto&... /*field*/) {}
  static void Thread(const auto&... /*field*/) {}
  static void OpId(const auto&... /*field*/) {}
  static void Address(const auto&... /*field*/) {}
  static void Span(const auto&... /*field*/) {}
  static void Number(const auto&... /*field*/) {}
  static void Optional(const auto&... /*field*/) {}
  static void DeviceOf(const auto&... /*field*/) {}
  static void Text(const auto&... /*field*/) {}

 private:
  RecordEncoder& encoder_;
};

template <typename R>
void RecordEncoder::Encode(const R& record) {
  if constexpr (kRecordTag<R> != 0) {
    Definer definer(*this);
    VisitFields(definer, record);
    if constexpr (kIsFrequent<R>) {
      AppendFrequent(record, previous_, run_);
    } else {
      fields_.clear();
      FieldWriter fields(fields_, previous_);
      VisitFields(fields, record);
      protozero::pbf_writer(run_).add_message(kRecordTag<R>, fields_);
    }
  }
}

void RecordEncoder::Append(const Record& record) {
  std::visit([this](const auto& typed) { this->Encode(typed); }, record);
}

std::string RecordEncoder::TakeRun() {
  defined_.clear();
  recently_used_.fill(0);
  previous_ = {};
  return std::exchange(run_, {});
}

absl::Status DecodeRun(std::string_view run, RecordSink& sink) {
  DeltaState previous;
  try {
    for (protozero::pbf_reader reader(run.data(), run.size()); reader.next();) {
      const uint32_t tag = reader.tag();
      if (!reader.has_wire_type(pbf_wire_type::length_delimited)) {
        reader.skip();
      } else if (!DecodeRecord(tag, reader.get_view(), previous, sink)) {
        return Problem(absl::StatusCode::kDataLoss, "a record has an impossible value");
      }
    }
  } catch (const protozero::exception&) {
    return Problem(absl::StatusCode::kDataLoss, "a record is malformed");
  }
  return absl::OkStatus();
}

}  // namespace torchtrace
