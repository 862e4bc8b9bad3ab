// The field numbers of the capture format. The encoder and the decoder both walk these, so they
// cannot disagree. A released number keeps its meaning for good; fields are listed in rising order.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "capture/records.h"

namespace torchtrace {

// The record's own field number in a segment. 0 for one that is never stored.
template <typename R>
inline constexpr uint32_t kRecordTag = 0;
template <>
inline constexpr uint32_t kRecordTag<OpEnter> = 1;
template <>
inline constexpr uint32_t kRecordTag<OpExit> = 2;
template <>
inline constexpr uint32_t kRecordTag<TensorAlloc> = 3;
template <>
inline constexpr uint32_t kRecordTag<TensorFree> = 4;
template <>
inline constexpr uint32_t kRecordTag<Storage> = 5;
template <>
inline constexpr uint32_t kRecordTag<StorageGone> = 6;
template <>
inline constexpr uint32_t kRecordTag<NodeMade> = 7;
template <>
inline constexpr uint32_t kRecordTag<GpuWork> = 8;
template <>
inline constexpr uint32_t kRecordTag<Sample> = 9;
template <>
inline constexpr uint32_t kRecordTag<Beat> = 10;
template <>
inline constexpr uint32_t kRecordTag<Name> = 16;
template <>
inline constexpr uint32_t kRecordTag<CaptureInfo> = 17;
template <>
inline constexpr uint32_t kRecordTag<ProcessStart> = 18;
template <>
inline constexpr uint32_t kRecordTag<ProcessEnd> = 19;
template <>
inline constexpr uint32_t kRecordTag<ThreadEnd> = 20;
template <>
inline constexpr uint32_t kRecordTag<SourceChange> = 21;
template <>
inline constexpr uint32_t kRecordTag<OrphanExit> = 22;
template <>
inline constexpr uint32_t kRecordTag<Loss> = 23;
template <>
inline constexpr uint32_t kRecordTag<Notice> = 24;
template <>
inline constexpr uint32_t kRecordTag<CaptureEnd> = 25;
template <>
inline constexpr uint32_t kRecordTag<StackFrame> = 26;
template <>
inline constexpr uint32_t kRecordTag<Context> = 27;
template <>
inline constexpr uint32_t kRecordTag<Inputs> = 28;
template <>
inline constexpr uint32_t kRecordTag<ThreadName> = 29;
template <>
inline constexpr uint32_t kRecordTag<Census> = 30;
template <>
inline constexpr uint32_t kRecordTag<HostMemory> = 31;
template <>
inline constexpr uint32_t kRecordTag<HeapUsage> = 32;
template <>
inline constexpr uint32_t kRecordTag<OutOfMemory> = 33;
template <>
inline constexpr uint32_t kRecordTag<PoolExhausted> = 34;
template <>
inline constexpr uint32_t kRecordTag<Pinned> = 35;
template <>
inline constexpr uint32_t kRecordTag<GpuWorkDropped> = 36;
template <>
inline constexpr uint32_t kRecordTag<Spending> = 37;
template <>
inline constexpr uint32_t kRecordTag<CpuAllowance> = 38;

template <typename T, typename R>
concept MaybeConst = std::same_as<std::remove_const_t<T>, R>;

// `fields` has these calls. Each leaves a field out where it has the value given here.
//   Time     the difference from the previous time; 0
//   Thread   two fields, process and tid; the previous record's
//   OpId     the difference from the previous op id; 1
//   Address  the difference from the previous address; 0
//   Span     a length of time; 0
//   Reference  the id of a definition, which the run must have; 0
//   ContextOf  such an id of a context; the previous op's
//   Arguments  packed numbers: each one's kind, dtype and count of values, then those; none
//   Shape    packed numbers: the count of sizes, then those; nothing
//   Shares   packed numbers: each one's stack, kind, flags and bytes; none
//   Number   an unsigned integer, enum or bool; the fallback
//   Optional  a number, even if that is 0; nothing
//   DeviceOf  a device's type, and 256 times its index; the CPU
//   Text     bytes; empty
template <typename Fields, MaybeConst<OpEnter> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Reference(4, record.name);
  fields.OpId(5, record.id);
  fields.Number(6, record.weight, uint32_t{1});
  fields.Number(7, record.resumed);
  fields.Number(8, record.kind);
  fields.ContextOf(9, record.context);
  fields.Reference(10, record.inputs);
  fields.Number(11, record.forward_op);
  fields.Reference(12, record.starts_module);
  fields.Optional(13, record.correlation);
  fields.Number(14, record.may_run_nothing);
  fields.Number(15, record.reading);
  fields.Number(16, record.revises_start);
}

template <typename Fields, MaybeConst<Sample> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Span(4, record.running);
  fields.Span(5, record.queued);
  fields.Span(6, record.throttled);
  fields.Span(7, record.blocked);
  fields.Number(8, record.switches);
  fields.Reference(9, record.stack);
  fields.Reference(10, record.context);
  fields.Number(11, record.holds_gil);
  fields.Number(12, record.waits_for_gil);
  fields.Number(13, record.collects_garbage);
  fields.Number(14, record.is_in_pool);
  fields.Number(15, record.serves);
  fields.Reference(16, record.compiles);
}

template <typename Fields, MaybeConst<Beat> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Number(4, record.source);
  fields.Reference(5, record.marker);
  fields.Number(6, record.follows_silence);
  fields.Span(7, record.queued);
  fields.Span(8, record.cost);
}

template <typename Fields, MaybeConst<Spending> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  fields.Span(3, record.cost);
}

template <typename Fields, MaybeConst<CpuAllowance> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(2, record.process);
  fields.Number(3, record.processors);
  fields.Number(4, record.quota);
  fields.Text(5, record.cgroup);
  fields.Text(6, record.pool_location);
}

// Three fields.
template <typename Fields, MaybeConst<Pool> R>
void VisitPool(Fields& fields, uint32_t first_tag, R& pool) {
  fields.DeviceOf(first_tag, pool.device);
  fields.Number(first_tag + 1, pool.allocated_bytes);
  fields.Number(first_tag + 2, pool.reserved_bytes);
}

template <typename Fields, MaybeConst<OpExit> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Number(4, record.ending);
}

template <typename Fields, typename R>
requires MaybeConst<R, TensorAlloc> || MaybeConst<R, TensorFree>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Address(4, record.address);
  fields.Number(5, record.bytes);
  if constexpr (MaybeConst<R, TensorAlloc>) fields.Reference(6, record.context);
  VisitPool(fields, 7, record.pool);
}

template <typename Fields, MaybeConst<PoolExhausted> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Number(5, record.bytes);
  fields.Reference(6, record.context);
  VisitPool(fields, 7, record.pool);
}

template <typename Fields, MaybeConst<Pinned> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Address(4, record.address);
  fields.Number(5, record.bytes);
  fields.Reference(6, record.context);
}

template <typename Fields, MaybeConst<GpuWork> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.start);
  fields.Number(2, record.process);
  fields.Span(3, record.duration);
  fields.Reference(4, record.name);
  fields.Number(5, record.correlation);
  fields.Number(6, record.kind);
  fields.Number(7, record.is_untimed);
  fields.Number(8, record.device);
  fields.Number(9, record.context);
  fields.Number(10, record.stream);
  fields.Number(11, record.bytes);
  for (uint32_t axis = 0; axis < 3; ++axis) fields.Number(12 + axis, record.grid.at(axis));
  for (uint32_t axis = 0; axis < 3; ++axis) fields.Number(15 + axis, record.block.at(axis));
  fields.Number(18, record.registers);
  fields.Number(19, record.shared_memory);
}

template <typename Fields, MaybeConst<GpuWorkDropped> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(2, record.process);
  fields.Number(3, record.count);
}

template <typename Fields, MaybeConst<Storage> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Address(4, record.address);
  fields.Number(5, record.bytes);
  fields.Reference(6, record.context);
  fields.Number(7, record.is_new);
  fields.Number(8, record.origin);
  fields.Number(9, record.facts.category);
  fields.Text(10, record.facts.name);
  fields.Text(11, record.facts.module);
  fields.Number(12, record.facts.dtype);
  fields.Shape(13, record.facts.shape);
  fields.Number(14, record.facts.viewed_bytes);
  fields.DeviceOf(15, record.device);
}

template <typename Fields, MaybeConst<StorageGone> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Address(4, record.address);
}

template <typename Fields, MaybeConst<Census> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  fields.Number(3, record.storages);
}

// Three fields.
template <typename Fields, MaybeConst<MemoryLimit> R>
void VisitLimit(Fields& fields, uint32_t first_tag, R& limit) {
  fields.Text(first_tag, limit.cgroup);
  fields.Number(first_tag + 1, limit.bytes);
  fields.Number(first_tag + 2, limit.used_bytes);
}

template <typename Fields, MaybeConst<HostMemory> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  VisitLimit(fields, 3, record.limit);
  fields.Shares(6, record.stacks);
  fields.Number(7, record.breakdown.inherited_bytes);
  fields.Number(8, record.breakdown.swapped_bytes);
  fields.Number(9, record.breakdown.nodes);
  fields.Number(10, record.breakdown.node_bytes);
  fields.Text(11, record.breakdown.allocator);
  for (uint32_t part = 0; part < kPartCount; ++part) {
    fields.Number(32 + 2 * part, record.breakdown.pss.values.at(part));
    fields.Number(33 + 2 * part, record.breakdown.rss.values.at(part));
  }
}

template <typename Fields, MaybeConst<HeapUsage> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  fields.Number(3, record.allocations);
  fields.Number(4, record.frees);
  fields.Number(5, record.allocated_bytes);
  fields.Number(6, record.live_bytes);
  fields.Number(7, record.peak_bytes);
  fields.Number(8, record.is_partial);
  fields.Shares(9, record.stacks);
}

template <typename Fields, MaybeConst<OutOfMemory> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  VisitLimit(fields, 3, record.limit);
  fields.Shares(6, record.stacks);
}

template <typename Fields, MaybeConst<NodeMade> R>
void VisitFields(Fields& fields, R& record) {
  fields.Thread(2, record.thread);
}

template <typename Fields, MaybeConst<Name> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(1, record.id);
  fields.Text(2, record.text);
}

template <typename Fields, MaybeConst<StackFrame> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(1, record.id);
  fields.Reference(2, record.caller);
  fields.Reference(3, record.file);
  fields.Reference(4, record.function);
  fields.Number(5, record.line);
  fields.Number(6, record.in_library);
  fields.Number(7, record.kind);
}

template <typename Fields, MaybeConst<Context> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(1, record.id);
  fields.Reference(2, record.stack);
  fields.Reference(3, record.module);
}

template <typename Fields, MaybeConst<Inputs> R>
void VisitFields(Fields& fields, R& record) {
  fields.Number(1, record.id);
  fields.Arguments(2, record.arguments);
}

template <typename Fields, MaybeConst<ThreadName> R>
void VisitFields(Fields& fields, R& record) {
  fields.Thread(2, record.thread);
  fields.Text(4, record.name);
}

template <typename Fields, MaybeConst<CaptureInfo> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.wall_clock);
  fields.Text(3, record.host);
  fields.Text(4, record.tracer_version);
  fields.Span(5, record.probe_cost);
  fields.Number(6, record.schedule.skip_first);
  fields.Number(7, record.schedule.wait);
  fields.Number(8, record.schedule.warmup);
  fields.Number(9, record.schedule.active);
  fields.Number(10, record.schedule.repeat);
  fields.Text(11, record.step_on);
  fields.Optional(12, record.budget);
}

template <typename Fields, MaybeConst<ProcessStart> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  fields.Number(3, record.pid);
  fields.Text(4, record.command);
  fields.Number(5, record.rank.source);
  fields.Optional(6, record.rank.index);
  fields.Number(7, record.rank.world_size);
  fields.Optional(8, record.rank.local_index);
  fields.Number(9, record.rank.is_inherited);
}

template <typename Fields, MaybeConst<ProcessEnd> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
}

template <typename Fields, MaybeConst<ThreadEnd> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
}

template <typename Fields, MaybeConst<SourceChange> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Number(2, record.process);
  fields.Number(3, record.source);
  fields.Number(4, record.on);
}

template <typename Fields, MaybeConst<OrphanExit> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Thread(2, record.thread);
  fields.Reference(4, record.name);
}

template <typename Fields, MaybeConst<Loss> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
  fields.Span(2, record.duration);
  fields.Number(3, record.events);
}

template <typename Fields, MaybeConst<Notice> R>
void VisitFields(Fields& fields, R& record) {
  fields.Text(1, record.text);
}

template <typename Fields, MaybeConst<CaptureEnd> R>
void VisitFields(Fields& fields, R& record) {
  fields.Time(1, record.time);
}

}  // namespace torchtrace
