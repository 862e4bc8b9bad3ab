// Makes records of every kind from a fuzzer's choices, by walking the format's own schema.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "capture/record_codec.h"
#include "capture/record_schema.h"
#include "choices.h"

namespace torchtrace {

class RecordChooser {
 public:
  explicit RecordChooser(Choices& input) : input_(input) {}

  Nanos now() const { return now_; }

  Record Next() {
    // Most of what the analyses do follows from calls.
    if (input_.OneIn(4)) return input_.OneIn(2) ? Record(Make<OpEnter>()) : Make<OpExit>();
    Record record = OfKind(input_.Below(std::variant_size_v<Record>));
    // Nothing after one of these would count.
    const bool ends =
        std::holds_alternative<ProcessEnd>(record) || std::holds_alternative<CaptureEnd>(record);
    if (ends && !input_.OneIn(8)) record = Make<OpEnter>();
    return record;
  }

  template <typename R>
  R Make() {
    R record;
    if constexpr (kRecordTag<R> != 0) VisitFields(*this, record);
    if constexpr (requires { record.process; }) record.process = Process();
    return record;
  }

  // What VisitFields calls.
  void Time(uint32_t /*tag*/, Nanos& time) {
    constexpr std::array<Nanos, 5> kSteps = {0, 1, kMicrosecond, kMillisecond, kSecond};
    now_ += input_.Among(kSteps);
    time = input_.OneIn(32) ? AnyTime() : now_;
  }
  void Thread(uint32_t /*tag*/, ThreadId& thread) {
    thread = {Process(), input_.OneIn(4) ? static_cast<uint32_t>(input_.Number(3)) : 1};
  }
  void OpId(uint32_t /*tag*/, uint64_t& id) { id = input_.OneIn(16) ? input_.Number(8) : ++op_id_; }
  void Address(uint32_t /*tag*/, uint64_t& address) { address = input_.Number(8); }
  void Span(uint32_t /*tag*/, Nanos& duration) { duration = AnyTime(); }
  template <typename Id>
  void Reference(uint32_t tag, Id& id) {
    Number(tag, id);
  }
  void ContextOf(uint32_t tag, ContextId& context) { Number(tag, context); }
  void Arguments(uint32_t tag, std::vector<Argument>& arguments) {
    arguments.resize(input_.Below(8));
    for (Argument& argument : arguments) {
      argument.kind = static_cast<ArgumentKind>(input_.Number(3));
      Number(tag, argument.dtype);
      argument.values = Sizes();
    }
  }
  void Shape(uint32_t /*tag*/, std::optional<std::vector<int64_t>>& shape) {
    if (input_.OneIn(2)) shape = Sizes();
  }
  void Shares(uint32_t tag, std::vector<StackShare>& shares) {
    shares.resize(input_.Below(4));
    for (StackShare& share : shares) {
      Number(tag, share.stack);
      Number(tag, share.kind);
      Number(tag, share.flags);
      Number(tag, share.bytes);
    }
  }
  template <typename T>
  void Number(uint32_t /*tag*/, T& value, T /*fallback*/ = {}) {
    value = static_cast<T>(std::is_same_v<T, bool> ? input_.OneIn(4) : input_.Number(kFewIds));
  }
  void Optional(uint32_t tag, std::optional<uint32_t>& value) {
    if (input_.OneIn(2)) Number(tag, value.emplace());
  }
  void DeviceOf(uint32_t /*tag*/, Device& device) { device = Device::Unpack(input_.Number(2)); }
  void Text(uint32_t /*tag*/, std::string& text) { text = input_.Text(); }

  static constexpr uint32_t kFewIds = 12;

 private:
  template <size_t kIndex = 0>
  Record OfKind(size_t index) {
    if constexpr (kIndex + 1 < std::variant_size_v<Record>) {
      if (index != kIndex) return OfKind<kIndex + 1>(index);
    }
    return Make<std::variant_alternative_t<kIndex, Record>>();
  }
  ProcessId Process() { return static_cast<ProcessId>(input_.OneIn(8) ? input_.Number(4) : 1); }
  Nanos AnyTime() { return static_cast<Nanos>(std::min<uint64_t>(input_.Number(200), kMaxTime)); }
  std::vector<int64_t> Sizes() {
    std::vector<int64_t> sizes(input_.Below(5));
    for (int64_t& size : sizes) size = static_cast<int64_t>(input_.Number(4));
    return sizes;
  }

  Choices& input_;
  Nanos now_ = 0;
  uint64_t op_id_ = 0;
};

}  // namespace torchtrace
