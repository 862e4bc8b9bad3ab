// Times, tids and the events' sizes are the kernel's, so they are sound. All else is the target's.
#include <unistd.h>

#include "analysis/report.h"
#include "capture/definitions.h"
#include "chosen_memory.h"
#include "fuzzers.h"
#include "record/event_translator.h"

namespace torchtrace {
namespace {

constexpr ProcessId kTraced{1};
constexpr uint32_t kCallKinds = kCallGpuEntry + 1;

template <typename T>
std::string BytesOf(const T& value, size_t size = sizeof(T)) {
  return {reinterpret_cast<const char*>(&value), size};
}

std::string ChooseWords(Choices& input, size_t count) {
  std::string words;
  while (count-- > 0) words += BytesOf(ChooseWord(input));
  return words;
}

std::string ChooseItems(Choices& input) {
  std::string items;
  for (size_t left = input.Below(5); left > 0; --left) {
    const auto kind = static_cast<uint8_t>(input.Below(kItemSchema + 1));
    std::string body = kind == kItemText ? input.Text() : ChooseWords(input, input.Below(4));
    body.resize((body.size() + kWordBytes - 1) / kWordBytes * kWordBytes);
    items += BytesOf(ItemHeader{kind, input.Byte(),
                                static_cast<uint16_t>(input.Below(kMaxListedArguments)),
                                static_cast<uint32_t>(body.size() / kWordBytes)});
    items += body;
  }
  return items;
}

std::string ChooseShimBatch(Choices& input) {
  std::string batch;
  for (size_t left = input.Below(4); left > 0; --left) {
    const auto type = static_cast<wire::EntryType>(input.Number(4));
    std::string body = ChooseWords(input, type == wire::EntryType::kWork ? 11 : 3);
    if (type == wire::EntryType::kName) body.replace(2 * kWordBytes, kWordBytes, input.Text());
    const size_t size =
        input.OneIn(8) ? input.Number(128) : body.size() + sizeof(wire::EntryHeader);
    batch += BytesOf(wire::EntryHeader{type, static_cast<uint32_t>(size)}) + body;
  }
  return batch;
}

// The file, the line table and the name.
void SendCode(Choices& input, const EventHeader& header, const PythonLayout& python,
              EventTranslator& translator) {
  CodeEvent event{header, input.Number(4), static_cast<uint32_t>(input.Number(100))};
  for (const CodePart part : {kCodeFile, kCodeLines, kCodeName}) {
    const std::string bytes =
        part == kCodeLines ? std::string(input.Bytes(input.Below(8))) : ChooseStr(input, python);
    event.part = part;
    event.size = static_cast<uint16_t>(bytes.size());
    if (!input.OneIn(16)) translator.Translate(BytesOf(event, offsetof(CodeEvent, bytes)) + bytes);
  }
}

std::string ChooseEvent(Choices& input, const EventHeader& header) {
  switch (header.kind) {
    case kEventOpEnter:
    case kEventOpExit:
    case kEventCatch: {
      const CallEvent call{header, input.Number(8),
                           static_cast<uint32_t>(input.Number(kCallKinds))};
      return BytesOf(call) + (header.kind == kEventOpEnter ? ChooseItems(input) : "");
    }
    case kEventPythonStack:
    case kEventSampledStack: {
      std::string event =
          BytesOf(header) +
          BytesOf(std::array<uint32_t, 2>{static_cast<uint32_t>(input.Below(4)), input.OneIn(8)});
      for (size_t left = input.Below(4); left > 0; --left) {
        event += BytesOf(PythonFrame{input.Number(4), input.Number(16), ChoosePointer(input),
                                     ChooseWord(input)});
      }
      return event;
    }
    case kEventSample:
      return BytesOf(SampleEvent{{header, input.OneIn(8) ? header.time : 0},
                                 {input.Byte(), input.Byte(), input.Byte(), input.Byte()},
                                 input.Byte(),
                                 input.Byte()});
    case kEventBeat:
      return BytesOf(BeatEvent{{header, input.OneIn(8) ? header.time : 0}, header.time / 8});
    default: {
      const MemoryEvent memory{header, input.Number(8) << (input.OneIn(2) ? 12 : 0),
                               input.Number(8) << (input.OneIn(2) ? 12 : 0)};
      return BytesOf(memory) + ChooseWords(input, 3);
    }
  }
}

}  // namespace

void FuzzEvents(Choices input) {
  ReportBuilder report;
  Interner names(report, {.names = 40, .frames = 20, .contexts = 10, .inputs = 10});
  Notices notices(report);
  CallTable calls;
  for (uint8_t kind = 0; kind < kCallKinds; ++kind)
    calls.Add({names.Intern(input.Text()), {.kind = kind}});
  const bool has_budget = input.OneIn(2);
  report.Consume(CaptureInfo{.budget = has_budget ? std::optional(50'000U) : std::nullopt});
  report.Consume(ProcessStart{.process = kTraced});
  const PythonLayout python = ChoosePython(input);
  FillArena(input, python);
  EventTranslator translator(report, names, calls, notices,
                             {has_budget ? std::optional(0.05) : std::nullopt});
  translator.Describe(kTraced, {.pid = getpid(), .python = python});
  translator.Admit(kTraced, input.Byte());
  translator.Of(kTraced).OnAllocatorProbed(0);
  // Apart from the translator's own, which reads the machine's clocks.
  ShimTranslator shim(kTraced, report, names, notices);

  EventHeader header{.process = static_cast<uint32_t>(kTraced)};
  while (input.has_more()) {
    header.time += 1 + input.Byte() * kMicrosecond;
    header.tid = UINT32_MAX - input.OneIn(4);  // No real thread's.
    header.losses += input.OneIn(64);
    header.kind = static_cast<uint32_t>(input.Below(input.OneIn(3) ? 2 : kEventRegionMoved + 1));
    const auto time = static_cast<Nanos>(header.time);
    if (!translator.Of(kTraced).is_in_window() && input.OneIn(2))
      translator.Of(kTraced).OpenWindow(time);
    if (header.kind == kEventShimBatch) {
      shim.OnBatch(ChooseShimBatch(input), {.time = time, .clock_offset = kArena.start});
    } else if (header.kind == kEventPythonCode || header.kind == kEventSampledCode) {
      SendCode(input, header, python, translator);
    } else {
      translator.Translate(ChooseEvent(input, header));
    }
  }
  report.Consume(CaptureEnd{static_cast<Nanos>(header.time)});
  report.Build();
}

}  // namespace torchtrace
